// Which block computes which part of a GEMM. The kernel and the tests read the same function.
#pragma once

#include "kernels/gemm/tiling.h"

namespace gcnrt::dense {

struct Tile {
  int row, column;
  TileShape shape;
  int slice;                  // Of the depth.
  int first_step, last_step;  // Half open. Equal for a tile that lies wholly outside the result.
};

// Tiles are taken band by band. A band is `width` rows of tiles, crossed one column at a time; or, if `of_columns`,
// that many columns crossed one row at a time. The default is row order.
struct TileOrder {
  int width = 1;
  bool of_columns = false;
};

struct TilePlace {
  int row, column;
};

GCNRT_HD inline TilePlace place_in_order(int index, int down, int across, TileOrder order) {
  const int banded = order.of_columns ? across : down, length = order.of_columns ? down : across;
  const int first = index / length / order.width * order.width, within = index - first * length;
  const int width = lesser(order.width, banded - first);
  const int along = within / width, inside = first + within % width;
  return order.of_columns ? TilePlace{along, inside} : TilePlace{inside, along};
}

// Two levels in one launch. The first `whole` coarse tiles run as they are, and each of the others is cut into fine
// ones. Block b of B takes items b, b + B, and so on.
struct Schedule {
  int rows = 0, columns = 0, steps = 0;
  TileShape coarse, fine;
  int whole = 0;
  int slices = 1;  // Split-K: the depth is cut into this many, whose sums are added afterwards in a fixed order.
  TileOrder order;
  int blocks = 1;
  bool stationary = false;  // A block keeps to one column of tiles, and its part of the weight stays in shared memory.

  GCNRT_HD int down() const { return ceil_div(rows, coarse.rows); }
  GCNRT_HD int across() const { return ceil_div(columns, coarse.columns); }
  GCNRT_HD int coarse_tiles() const { return down() * across() * slices; }
  GCNRT_HD int parts() const { return coarse.rows / fine.rows * (coarse.columns / fine.columns); }
  GCNRT_HD int items() const { return whole + (coarse_tiles() - whole) * parts(); }
  GCNRT_HD TileShape shape_of(int item) const { return item < whole ? coarse : fine; }

  GCNRT_HD Tile tile(int item) const {
    const bool is_fine = item >= whole;
    const int index = is_fine ? whole + (item - whole) / parts() : item, per_slice = down() * across();
    const int slice = index / per_slice, each = steps / slices, longer = steps % slices;
    const TilePlace place = place_in_order(index % per_slice, down(), across(), order);
    const int first_step = slice * each + lesser(slice, longer);
    Tile tile{place.row * coarse.rows, place.column * coarse.columns, shape_of(item), slice, first_step, first_step};
    if (is_fine) {
      const int part = (item - whole) % parts(), parts_across = coarse.columns / fine.columns;
      tile.row += part / parts_across * fine.rows;
      tile.column += part % parts_across * fine.columns;
    }
    if (tile.row < rows && tile.column < columns) tile.last_step += each + (slice < longer);
    return tile;
  }
};

}  // namespace gcnrt::dense
