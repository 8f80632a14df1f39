// Which edge a maximum or minimum came from, when ties go to the first.
#pragma once

#include "common/context.h"
#include "common/operands.h"

namespace gcnrt {

// winners[t, c] is the first edge into t that attained column c, or edges.count if none did.
void first_winner(const Context& context, DType dtype, const EdgeList& edges, const Ties& ties, int targets, int width,
                  int* winners);

}  // namespace gcnrt
