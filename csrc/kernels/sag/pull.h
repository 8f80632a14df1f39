// Pulling over rows or groups, as sag, spmm and the remainder of spmm_tc do.
#pragma once

#include "kernels/family/bill.h"
#include "kernels/family/call.h"
#include "kernels/sag/groups.h"

namespace gcnrt {

// Edges that one launch gathers: all of a graph's, or what its tiles leave, which are the least local.
struct Gathered {
  Degrees degrees;
  double rows, edges;
};

void charge_pull(Bill& bill, const Gathered& gathered, bool has_groups);
void charge_partial_sums(Bill& bill, double rows);

// The GPU's time for a pull over the whole graph.
double pull_us(const Problem& problem, const Settings& settings, Charges* charges, bool has_groups);

// sag on the call's device.
void pull_groups(const KernelCall& call, const SparseRows& rows, const Groups& groups, const Operands& operands);

}  // namespace gcnrt
