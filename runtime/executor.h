// How the runtime borrows its caller's threads.

#pragma once

namespace octavo {

class Executor {
 public:
  using Task = void (*)(const void* context, int index);

  // Calls task(context, i) once for each i in [0, count), in any order and on any threads, and
  // returns when all have. Tasks never wait for each other.
  virtual void Run(int count, Task task, const void* context) = 0;

 protected:
  ~Executor() = default;
};

}  // namespace octavo
