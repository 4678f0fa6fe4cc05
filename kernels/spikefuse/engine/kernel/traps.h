// An x86 ends the process when an integer is divided by zero. While a `Trapping` lives, that ends
// only the launch: the thread jumps out, and so does each that would wait for it.
#pragma once
#include <setjmp.h>
#include <signal.h>

namespace engine {

struct Exit {
  sigjmp_buf place;
  long long* trapped;  // of the whole launch
};

static thread_local Exit* current_exit;

inline void leave_if_trapped() {
  if (__atomic_load_n(current_exit->trapped, __ATOMIC_RELAXED)) siglongjmp(current_exit->place, 1);
}

struct Trapping {
  struct sigaction before;

  Trapping() {
    struct sigaction own = {};
    own.sa_handler = on_signal, own.sa_flags = SA_NODEFER;
    sigaction(SIGFPE, &own, &before);
  }

  ~Trapping() { sigaction(SIGFPE, &before, nullptr); }

  static void on_signal(int) {
    if (!current_exit) return void(signal(SIGFPE, SIG_DFL));  // it is another's, and comes again
    __atomic_store_n(current_exit->trapped, 1, __ATOMIC_RELAXED);
    leave_if_trapped();
  }
};

}  // namespace engine
