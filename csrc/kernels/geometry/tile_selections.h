// What a warp keeps of one query's squared distances. It is offered one for each lane, in the order of the points' ids.
#pragma once

#include "common/scalar.h"
#include "kernels/geometry/search.h"
#include "kernels/geometry/warp.h"

namespace gcnrt::geometry {

// The points of a query's cloud, but for the one that it skips.
struct Eligible {
  int first, end, skipped;

  GCNRT_HD bool has(int id) const { return (id >= first) & (id < end) & (id != skipped); }
};

// Each lane's nearest. They are different points, so the k-th of them bounds the k-th of all, and closely.
template <class Real>
struct BoundInTiles {
  Lanes<Real> least;

  GCNRT_HD bool is_done() const { return false; }
  GCNRT_HD void begin() {
    each_lane([&](int lane) { least[lane] = Real(INFINITY); });
  }

  GCNRT_HD void offer(const Lanes<Real>& offered, int first_id, const Eligible& eligible) {
    each_lane([&](int lane) {
      if (eligible.has(first_id + lane)) least[lane] = lesser(least[lane], offered[lane]);
    });
  }

  // A distance a little above the k-th, by bisection on a float's leading bits.
  GCNRT_HD Real beyond(int k) const {
    constexpr uint32_t kLastBit = 1 << 16, kInfinity = 0x7f800000;
    uint32_t below = 0;
    for (uint32_t bit = 1 << 30; bit >= kLastBit; bit /= 2) {
      const Real trial = reinterpret_bits<float>(below | bit);
      if (count_bits(ballot([&](int lane) { return least[lane] < trial; })) < k) below |= bit;
    }
    return reinterpret_bits<float>(lesser(below + 2 * kLastBit, kInfinity));
  }
};

// The nearest in order, one in each lane, where the earlier wins a tie. A longer list takes more sweeps.
template <class Real>
struct NearestInTiles {
  Lanes<Real> distances;
  Lanes<int> ids;
  Real worst, last_distance = -1;  // The last that an earlier sweep found.
  int wanted, last_id = 0;

  GCNRT_HD bool is_done() const { return wanted <= 0; }

  GCNRT_HD void begin(int count, Real bound) {
    wanted = lesser(count, kWarpLanes);
    worst = wanted > 0 ? bound : 0;
    each_lane([&](int lane) { distances[lane] = Real(INFINITY), ids[lane] = 0; });
  }

  GCNRT_HD void go_on(int count) {
    last_distance = distances.of_lane(kWarpLanes - 1), last_id = ids.of_lane(kWarpLanes - 1);
    begin(count, Real(INFINITY));
  }

  GCNRT_HD void offer(const Lanes<Real>& offered, int first_id, const Eligible& eligible) {
    if (!any_lane([&](int lane) { return offered[lane] < worst; })) return;
    uint32_t nearer = ballot([&](int lane) {
      const Real distance = offered[lane];
      const bool is_new = (distance > last_distance) | ((distance == last_distance) & (first_id + lane > last_id));
      return bool((distance < worst) & is_new & eligible.has(first_id + lane));
    });
    for (; nearer; nearer &= nearer - 1) insert(offered.of_lane(first_lane(nearer)), first_id + first_lane(nearer));
    worst = lesser(worst, distances.of_lane(wanted - 1));
  }

  GCNRT_HD void insert(Real distance, int id) {
    const Lanes<Real> before = distances.shifted_up();
    const Lanes<int> ids_before = ids.shifted_up();
    each_lane([&](int lane) {
      const Real own = distances[lane], below = before[lane];
      const int moves = -int(distance < own), follows = -int((lane > 0) & (distance < below));  // As masks.
      const int moved_id = (ids_before[lane] & follows) | (id & ~follows);
      ids[lane] = (moved_id & moves) | (ids[lane] & ~moves);
      distances[lane] = lesser(own, follows ? below : distance);
    });
  }

  GCNRT_HD void write(int* list) const {
    each_lane([&](int lane) {
      if (lane < wanted) list[lane] = ids[lane];
    });
  }
};

// It counts until it has `most`, and writes as many as have room.
template <class Real>
struct WithinInTiles {
  Real limit;
  int* list;
  int room, most, count;

  GCNRT_HD bool is_done() const { return count >= most; }

  GCNRT_HD void offer(const Lanes<Real>& offered, int first_id, const Eligible& eligible) {
    if (is_done() || !any_lane([&](int lane) { return offered[lane] < limit; })) return;
    const uint32_t within = ballot([&](int lane) { return offered[lane] < limit && eligible.has(first_id + lane); });
    each_lane([&](int lane) {
      if (!(within >> lane & 1)) return;
      const int place = count + count_bits(within & ((1u << lane) - 1));
      if (place < room) list[place] = first_id + lane;
    });
    count += count_bits(within);
  }
};

}  // namespace gcnrt::geometry
