// What gcnrt.capture needs of the extension. Both switches are for the whole process, because a backward pass runs on
// autograd's own threads.
#pragma once

#include <memory>
#include <set>

#include "common/context.h"

namespace gcnrt {

// While on, GPU calls prepare and tune at once, as if each were repeated for ever.
void set_warming_up(bool on);
bool is_warming_up();

// From its construction until `close`, takes a share in every graph that a recorded call uses, so that the plans whose
// addresses the recording holds live as long as it does.
class Keeper {
 public:
  Keeper();
  Keeper(const Keeper&) = delete;
  ~Keeper() { close(); }

  void close();

 private:
  friend void keep_if_recording(const Context& context, std::shared_ptr<const void> item);

  std::set<std::shared_ptr<const void>> kept_;
};

void keep_if_recording(const Context& context, std::shared_ptr<const void> item);

}  // namespace gcnrt
