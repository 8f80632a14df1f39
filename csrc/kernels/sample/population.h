// The graph that samples are drawn from: any number of relations between any number of node types.
// Its nodes have one numbering, type after type, so that one launch serves all relations.
#pragma once

#include <vector>

#include "graph/topology.h"

namespace gcnrt::sampling {

// How the edges of each row are ordered, and what that order is for.
enum class RowOrder { kGiven, kBySource, kByTime, kByWeight };

struct RelationInput {
  Topology* topology;
  int source_type, target_type;
  RowOrder order;
  // For kByTime and kByWeight: a value for each edge, which for a weight is the bits of a double of 0 or more.
  const int64_t* keys;
  int64_t least_key, greatest_key;
};

// A CSR by target, as the device sees it.
struct Relation {
  const int *indptr, *indices;
  const int* edge_order;  // Null if positions are the edges' numbers.
  const int64_t* times;   // Of each position, rising within a row. Or null.
  // Of each position: its weight and the lighter ones before it in its row. A difference of two is then accurate,
  // however far the weights range. Or null.
  const double* weight_sums;
  int source_type, target_type;
  int first_source, first_target;  // Where those types' nodes start.
};

class Population {
 public:
  // The relations come in the order of their source types. Synchronises, so that any stream may use the result.
  Population(const Context& context, const std::vector<int64_t>& node_counts, const std::vector<RelationInput>& inputs);

  int device() const { return device_; }
  int type_count() const { return first_nodes_.size() - 1; }
  int node_count(int type) const { return first_nodes_[type + 1] - first_nodes_[type]; }
  const std::vector<int>& first_nodes() const { return first_nodes_; }  // Of each type, and then the total.
  const std::vector<Relation>& relations() const { return relations_; }
  const Relation* relations_on_device() const { return on_device_.data(); }

 private:
  template <class T>
  const T* keep(const Buffer<T>& array) {
    arrays_.push_back(array.memory());
    return array.data();
  }

  int device_;
  std::vector<int> first_nodes_{0};
  std::vector<Relation> relations_;
  Buffer<Relation> on_device_;
  std::vector<std::shared_ptr<void>> arrays_;
};

}  // namespace gcnrt::sampling
