// Errors, and the settings that a test can change.
#pragma once

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>

namespace sim {

// CUDA and HIP give these the same numbers. Each has a few that the other lacks.
enum Code {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  invalid_configuration = 9,
  invalid_direction = 21,
  no_device = 100,
  invalid_device = 101,
  invalid_image = 200,
  invalid_context = 201,
  no_binary_for_gpu = 209,
  invalid_handle = 400,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  out_of_resources = 701,
  context_destroyed = 709,
  misaligned_address = 716,
  launch_failed = 719,
};

struct Error {
  Code code = success;
  std::string message;
};

__attribute__((format(printf, 1, 2))) inline std::string format(const char* pattern, ...) {
  char text[1024];
  va_list values;
  va_start(values, pattern);
  vsnprintf(text, sizeof text, pattern, values);
  va_end(values);
  return text;
}

inline void require(bool condition, Code code, const char* message) {
  if (!condition) throw Error{code, message};
}

inline size_t setting(const char* name, size_t otherwise) {
  const char* text = getenv(name);
  return text && *text ? strtoull(text, nullptr, 10) : otherwise;
}

// Global state is never destroyed, because finalizers call the driver while the process exits.
inline std::mutex& driver_mutex = *new std::mutex;

// Why each code was last returned on this thread.
inline const char*& last_reason(int code) {
  thread_local auto* reasons = new std::map<int, const char*>;
  return (*reasons)[code];
}

// Runs one driver call.
template <class F>
int guarded(F body) {
  std::lock_guard lock(driver_mutex);
  try {
    body();
    return success;
  } catch (const Error& error) {
    const char*& reason = last_reason(error.code);
    if (!reason || error.message != reason) {
      reason = (new std::string(error.message))->c_str();  // callers may keep it for good
    }
    return error.code;
  }
}

}  // namespace sim
