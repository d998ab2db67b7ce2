// How the runtime borrows its caller's threads.

#pragma once

namespace octavo {

class Executor {
 public:
  using Task = void (*)(const void* context, int index);

  // Calls task(context, i) once for each i in [0, count), in any order and on any threads, and
  // returns when all have. Tasks never wait for each other.
  virtual void Run(int count, Task task, const void* context) = 0;

  template <typename Body>
  void ForEach(int count, const Body& body) {
    Run(count, [](const void* context, int i) { (*static_cast<const Body*>(context))(i); }, &body);
  }

 protected:
  ~Executor() = default;
};

}  // namespace octavo
