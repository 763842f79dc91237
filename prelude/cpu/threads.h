// The CPU runtime's worker threads. One launch has them at a time. Any other runs alone meanwhile,
// and a worker steps aside for it, so that no more threads run than there are cores.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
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

// Spins until `ready`, or gives up after about the time that sleeping and waking would take.
template <class F>
bool spin_until(F ready) {
  constexpr i64 patience = 100000;
  for (i64 deadline = 0;;) {
    for (int i = 0; i < 64; ++i) {
      if (ready()) return true;
      target::pause();
    }
    if (!deadline) deadline = nanoseconds() + patience;
    if (nanoseconds() > deadline) return false;
    sched_yield();  // the thread that is waited for may need this core
  }
}

// Work in numbered items. `run` is called once on each thread, and takes items with `Team::next`.
struct Job {
  void (*run)(Job&, int thread);
  void (*waiting)(Job&);  // called now and then while the caller waits for other threads
  i64 items;
  int threads;
  i64 taken;  // by a thread that works alone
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
    announce(job.threads);
    job.run(job, 0);
    // A worker that has not woken by now is not waited for.
    current.set(nullptr);
    for (timespec nap{0, 50000}; !spin_until([&] { return inside.get() == 0; });) {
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
    announce(hired + 1);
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
  struct alignas(64) Share {
    Atomic<i64> next;
    i64 end;
  };

  struct alignas(64) Worker {
    Atomic<bool> called, asleep;
    Team* team;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
  };

  void announce(int threads) {
    for (int i = 1; i < threads && i <= hired; ++i) {
      Worker& worker = workers[i];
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
      if (!spin_until([&] { return worker.called.get(); })) {
        pthread_mutex_lock(&worker.mutex);
        worker.asleep.set(true);
        while (!worker.called.get()) pthread_cond_wait(&worker.wake, &worker.mutex);
        worker.asleep.set(false);
        pthread_mutex_unlock(&worker.mutex);
      }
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
