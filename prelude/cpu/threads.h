// The CPU runtime's worker threads. One launch has them at a time. Any other runs alone meanwhile,
// and a worker steps aside for it, so that no more threads run than there are cores.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#include "cpu/copy.h"

namespace fuse::cpu {

template <class T>
struct Atomic {
  T value;

  T get() const { return __atomic_load_n(&value, __ATOMIC_SEQ_CST); }
  void set(T x) { __atomic_store_n(&value, x, __ATOMIC_SEQ_CST); }
  T swap(T x) { return __atomic_exchange_n(&value, x, __ATOMIC_SEQ_CST); }
  T add(T x) { return __atomic_fetch_add(&value, x, __ATOMIC_SEQ_CST); }
};

inline i64 nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ll + now.tv_nsec;
}

// How often this thread has had to give up its core; zero where the system does not say.
inline i64 preemptions() {
#ifdef RUSAGE_THREAD
  rusage usage;
  if (!getrusage(RUSAGE_THREAD, &usage)) return usage.ru_nivcsw;
#endif
  return 0;
}

// Spins until `ready`, for `patience` nanoseconds at most. `longest` is the most that a turn took.
template <class F>
bool spin_until(F ready, i64 patience, i64& longest) {
  for (i64 start = 0, last = 0;;) {
    for (int i = 0; i < 64; ++i) {
      if (ready()) return true;
      target::pause();
    }
    if (!start) start = last = nanoseconds();
    if (last - start > patience) return false;
    sched_yield();  // the thread that is waited for may need this core
    const i64 now = nanoseconds();
    if (now - last > longest) longest = now - last;
    last = now;
  }
}

// A job of less work is over before a thread that must share a core has had its turn.
constexpr i64 brief_nanoseconds = 1000000;

// Work in numbered items. `run` is called once on each thread, and takes items with `Team::next`.
struct Job {
  void (*run)(Job&, int thread);
  void (*waiting)(Job&);  // called now and then while the caller waits for other threads
  i64 items;
  int threads;
  i64 taken;  // by a thread that works alone
  bool is_brief = false;
};

class Team {
 public:
  static constexpr int max_threads = 1024;
  int cores;

  void run(Job& job) {
    if (job.threads > job.items) job.threads = job.items;
    if (job.threads > max_threads) job.threads = max_threads;
    job.taken = 0;
    if (job.threads <= 1 || busy.swap(true)) {
      job.threads = 1;
      alone.add(1);
      job.run(job, 0);
      alone.add(-1);
      return;
    }
    hire(job.threads - 1);
    for (int i = 0; i < job.threads; ++i) {
      shares[i].next.value = job.items * i / job.threads;
      shares[i].end = job.items * (i + 1) / job.threads;
    }
    current.set(&job);
    announce(job.threads, job.is_brief ? nanoseconds() : never);
    job.run(job, 0);
    // A worker that has not woken by now is not waited for.
    current.set(nullptr);
    i64 longest = 0;
    for (timespec nap{0, 50000}; !spin_until([&] { return !inside.get(); }, 100000, longest);) {
      job.waiting(job);
      nanosleep(&nap, nullptr);
    }
    busy.set(false);
  }

  // The next item for a thread, or -1. Each starts on a share of its own, which keeps its reads in
  // order and its data in its cache from launch to launch, and then helps the others.
  i64 next(Job& job, int thread, int& finished_shares) {
    if (job.threads == 1) return job.taken < job.items ? job.taken++ : -1;
    if (thread && thread + alone.get() >= cores) return -1;
    for (; finished_shares < job.threads; ++finished_shares) {
      Share& share = shares[(thread + finished_shares) % job.threads];
      if (share.next.get() >= share.end) continue;
      if (i64 item = share.next.add(1); item < share.end) return item;
    }
    return -1;
  }

  // Before a fork, which Python warns about if it sees other threads.
  void dismiss() {
    if (busy.swap(true)) return;
    leaving.set(true);
    announce(hired + 1, never);
    for (; hired; --hired) pthread_join(workers[hired].thread, nullptr);
    leaving.set(false);
    busy.set(false);
  }

  // In a forked child, which has none of the threads.
  void forget() {
    hired = 0;
    current.set(nullptr);
    inside.set(0);
    alone.set(0);
    leaving.set(false);
    busy.set(false);
  }

 private:
  static constexpr i64 never = 1ll << 62;
  // A worker spins through the Python between two steps of a loop, since waking it takes about as
  // long as a step's kernel.
  static constexpr i64 worker_patience = 1000000;
  static constexpr i64 least_stay = 500000, longest_rest = 250000000;

  struct alignas(64) Share {
    Atomic<i64> next;
    i64 end;
  };

  struct alignas(64) Worker {
    Atomic<bool> called, asleep;
    Atomic<i64> rests_until;
    i64 rest;
    Team* team;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t wake;

    // Another thread has held its core for `lost`, as those of BLAS do, which spin between calls.
    // Competing would hold up both, so it leaves brief jobs alone, for longer if that goes on.
    void step_back(i64 lost) {
      const i64 now = nanoseconds();
      const bool again = now - lost < rests_until.get() + 16 * least_stay + rest;
      rest = min(again ? 4 * rest + lost : lost, longest_rest);
      rests_until.set(now + rest);
    }

    void wait_for_call() {
      const i64 before = preemptions();
      i64 longest = 0;
      const bool is_called = spin_until([&] { return called.get(); }, worker_patience, longest);
      if (longest > least_stay && preemptions() != before) step_back(longest);
      if (is_called) return;
      pthread_mutex_lock(&mutex);
      asleep.set(true);
      while (!called.get()) pthread_cond_wait(&wake, &mutex);
      asleep.set(false);
      pthread_mutex_unlock(&mutex);
    }
  };

  // Calls the workers that are not resting at the time `now`.
  void announce(int threads, i64 now) {
    for (int i = 1; i < threads && i <= hired; ++i) {
      Worker& worker = workers[i];
      if (worker.rests_until.get() > now) continue;
      worker.called.set(true);
      if (!worker.asleep.get()) continue;
      pthread_mutex_lock(&worker.mutex);
      pthread_mutex_unlock(&worker.mutex);
      pthread_cond_signal(&worker.wake);
    }
  }

  // If the system refuses a thread, the others take over its share.
  void hire(int count) {
    if (hired >= count) return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);  // signals are for Python's threads
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 << 20);
    for (; hired < count; ++hired) {
      Worker& worker = workers[hired + 1] = {};
      worker.team = this;
      pthread_mutex_init(&worker.mutex, nullptr);
      pthread_cond_init(&worker.wake, nullptr);
      if (pthread_create(&worker.thread, &attributes, serve, &worker)) break;
    }
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  static void* serve(void* argument) {
    Worker& worker = *(Worker*)argument;
    Team& team = *worker.team;
    const int thread = &worker - team.workers;
    for (;;) {
      worker.wait_for_call();
      worker.called.set(false);
      if (team.leaving.get()) return nullptr;
      team.inside.add(1);
      if (Job* job = team.current.get(); job && thread < job->threads) job->run(*job, thread);
      team.inside.add(-1);
    }
  }

  Atomic<bool> busy, leaving;
  int hired;
  alignas(64) Atomic<int> alone;  // callers that are running a launch by themselves
  alignas(64) Atomic<Job*> current;
  Atomic<int> inside;
  Share shares[max_threads];
  Worker workers[max_threads];  // the first stands for the caller
};

}  // namespace fuse::cpu
