// Chooses between our GEMMs and cuBLAS. A GPU's profile decides, until sizes that keep coming back are autotuned.
// Without a profile they are autotuned on first use.
#pragma once

#include <functional>

#include "analyzer/dense.h"

namespace gcnrt::dense {

struct Profiles {
  Profile shipped, tuned;  // The second is the first, with whatever `gcnrt tune` has measured in its place.
};

// Python provides it, and is asked once for each GPU. It may time kernels only if it `may_measure`.
using ProfileSource = std::function<Profiles(int device, bool may_measure)>;

// Also forgets what the last source gave, and the winners.
void set_profile_source(ProfileSource source);

std::shared_ptr<const Profiles> profiles_of(int device, bool may_measure);

// Runs the GEMM by this plan, or by cuBLAS if there is none.
using PlanRunner = std::function<void(const std::optional<Plan>&)>;

// With a runner this counts as a call, and may autotune, which synchronises.
Choice decide(const Context& context, const Problem& problem, const Device& device, const Profile& profile,
              const PlanRunner& run);

}  // namespace gcnrt::dense
