// A stand-in for the cuBLAS and hipBLAS calls that fuse makes, by their documented signatures and
// rules. Under a simulated driver a product waits in its stream, and may touch only device memory.
// With no such driver it runs at once, on host memory.
#include <dlfcn.h>

#include <cmath>
#include <complex>
#include <cstring>
#include <functional>
#include <vector>

#include "../driver/builtins.h"

struct Handle {
  void* stream;
  int math_mode, calls;
  int lacks_halves;  // set by a test, to act as on an older GPU
  const struct Vendor* vendor;
};

extern "C" {
Handle last_handle;
}

struct Vendor {
  const char* driver;
  int as_it_is, float32_sums, default_algorithm, invalid_value, not_supported;
};

namespace {

constexpr Vendor cublas{"libcuda.so.1", 0, 68, -1, 7, 15};
constexpr Vendor hipblas{"libamdhip64.so", 111, 2, 160, 3, 7};
constexpr int real_32f = 0, real_16f = 2, real_16bf = 14, own_type = -1;
constexpr int tf32_math = 3, disallow_reduced_precision_reduction = 16;

template <class F>
F* from_driver(const Vendor& vendor, const char* name) {
  void* driver = dlopen(vendor.driver, RTLD_NOW | RTLD_NOLOAD);
  return reinterpret_cast<F*>(driver ? dlsym(driver, name) : nullptr);
}

// `x` to the nearest float with this many bits after the point.
float rounded(float x, int bits) {
  if (!std::isfinite(x) || x == 0) return x;
  int shift = bits - std::max(std::ilogb(x), -126);
  return std::ldexp(std::rint(std::ldexp(double(x), shift)), -shift);
}

// A batch of column-major matrices, whose elements are read and written as T.
template <class T>
struct Matrices {
  const void* data;
  int type, pitch;
  long long stride;

  size_t element_bytes() const { return type == real_16f || type == real_16bf ? 2 : sizeof(T); }

  char* at(int batch, int row, int column) const {
    return (char*)data + (batch * stride + row + (long long)column * pitch) * element_bytes();
  }

  T get(const char* place) const {
    T x{};
    if (element_bytes() == sizeof(T)) return memcpy(&x, place, sizeof x), x;
    unsigned bits = *(const unsigned short*)place, wide = bits << 16;
    return type == real_16f ? T(sim_half_to_float(bits)) : (memcpy(&x, &wide, 4), x);
  }

  void set(char* place, T x) const {
    if (element_bytes() == sizeof(T)) {
      memcpy(place, &x, sizeof x);
    } else if (type == real_16f) {
      *(unsigned short*)place = sim_double_to_half(std::real(x));
    } else {
      float nearest = rounded(std::real(x), 7);
      memcpy(place, (char*)&nearest + 2, 2);
    }
  }

  T narrowed(T x) const {
    char place[sizeof(T)];
    set(place, x);
    return get(place);
  }
};

template <class T>
struct Product {
  Handle handle;
  bool turn_a, turn_b;
  int m, n, k, batches;
  T alpha, beta;
  Matrices<T> a, b, c;

  // Asks the driver for each matrix, which fails the stream if one is out of bounds.
  bool reachable() const {
    auto reach = from_driver<bool(const void*, size_t)>(*handle.vendor, "sim_reach");
    auto whole = [&](const Matrices<T>& x, int rows, int columns) {
      return reach(x.data, x.at(batches - 1, rows, columns - 1) - (char*)x.data);
    };
    return !reach || (whole(a, turn_a ? k : m, turn_a ? m : k) &&
                      whole(b, turn_b ? n : k, turn_b ? k : n) && whole(c, m, n));
  }

  std::vector<T> fetch(const Matrices<T>& x, int batch, bool turn, int rows, int columns) const {
    std::vector<T> dense;
    bool tf32 = std::is_same_v<T, float> && (handle.math_mode & 15) == tf32_math;
    for (int j = 0; j < columns; ++j) {
      for (int i = 0; i < rows; ++i) {
        T value = x.get(turn ? x.at(batch, j, i) : x.at(batch, i, j));
        dense.push_back(tf32 ? T(rounded(std::real(value), 10)) : value);
      }
    }
    return dense;
  }

  // Takes the liberties that cuBLAS's manual allows: TF32, and pieces added in the result's type.
  void run() const {
    if (!reachable()) return;
    bool narrow_sums =
        handle.vendor == &cublas && !(handle.math_mode & disallow_reduced_precision_reduction);
    for (int batch = 0; batch < batches; ++batch) {
      auto x = fetch(a, batch, turn_a, m, k), y = fetch(b, batch, turn_b, k, n);
      for (int j = 0; j < n; ++j) {
        std::vector<T> sums(m);
        for (int p = 0; p < k; ++p) {
          if (narrow_sums && p == k / 2) {
            for (T& sum : sums) sum = c.narrowed(sum);
          }
          for (int i = 0; i < m; ++i) sums[i] += x[size_t(p) * m + i] * y[size_t(j) * k + p];
        }
        for (int i = 0; i < m; ++i) {
          char* place = c.at(batch, i, j);
          c.set(place, alpha * sums[i] + (beta == T(0) ? T(0) : beta * c.get(place)));
        }
      }
    }
  }
};

template <class T>
int gemm(Handle* handle, int op_a, int op_b, int m, int n, int k, const T* alpha, Matrices<T> a,
         Matrices<T> b, const T* beta, Matrices<T> c, int batches) {
  if (handle != &last_handle) return 1;
  const Vendor& vendor = *handle->vendor;
  op_a -= vendor.as_it_is, op_b -= vendor.as_it_is;
  if ((op_a | op_b) & ~1 || a.pitch < (op_a ? k : m) || b.pitch < (op_b ? n : k) || c.pitch < m ||
      a.stride < 0 || b.stride < 0 || (batches > 1 && c.stride < (n - 1ll) * c.pitch + m)) {
    return vendor.invalid_value;
  }
  ++handle->calls;
  Product<T> product{*handle, op_a == 1, op_b == 1, m, n, k, batches, *alpha, *beta, a, b, c};
  std::function<void()> work = [product] { product.run(); };
  auto enqueue = from_driver<bool(void*, const std::function<void()>&)>(vendor, "sim_enqueue");
  if (enqueue) return enqueue(handle->stream, work) ? 0 : vendor.invalid_value;
  work();
  return 0;
}

}  // namespace

#define GEMM(name, T)                                                                              \
  extern "C" int name##gemmStridedBatched(Handle* handle, int op_a, int op_b, int m, int n, int k, \
                                          const T* alpha, const T* a, int lda, long long sa,       \
                                          const T* b, int ldb, long long sb, const T* beta, T* c,  \
                                          int ldc, long long sc, int batches) {                    \
    return gemm<T>(handle, op_a, op_b, m, n, k, alpha, {a, own_type, lda, sa},                     \
                   {b, own_type, ldb, sb}, beta, {c, own_type, ldc, sc}, batches);                 \
  }
#define VENDOR(prefix, suffix)                                             \
  extern "C" int prefix##Create##suffix(Handle** handle) {                 \
    *(*handle = &last_handle) = {nullptr, 0, 0, 0, &prefix};               \
    return 0;                                                              \
  }                                                                        \
  extern "C" int prefix##SetStream##suffix(Handle* handle, void* stream) { \
    handle->stream = stream;                                               \
    return 0;                                                              \
  }                                                                        \
  GEMM(prefix##S, float)                                                   \
  GEMM(prefix##D, double)                                                  \
  GEMM(prefix##C, std::complex<float>)                                     \
  GEMM(prefix##Z, std::complex<double>)

VENDOR(cublas, _v2)
VENDOR(hipblas, )

extern "C" int cublasSetMathMode(Handle* handle, int mode) {
  handle->math_mode = mode;
  return 0;
}

// Of the table of types, only the rows for half-precision factors with float32 sums.
extern "C" int cublasGemmStridedBatchedEx(Handle* handle, int op_a, int op_b, int m, int n, int k,
                                          const float* alpha, const void* a, int type_a, int lda,
                                          long long sa, const void* b, int type_b, int ldb,
                                          long long sb, const float* beta, void* c, int type_c,
                                          int ldc, long long sc, int batches, int sums,
                                          int algorithm) {
  const Vendor& vendor = *handle->vendor;
  if (sums != vendor.float32_sums || algorithm != vendor.default_algorithm) {
    return vendor.invalid_value;
  }
  bool halves = type_a == type_b && (type_a == real_16f || type_a == real_16bf);
  if (!halves || (type_c != type_a && type_c != real_32f) || handle->lacks_halves) {
    return vendor.not_supported;
  }
  return gemm<float>(handle, op_a, op_b, m, n, k, alpha, {a, type_a, lda, sa}, {b, type_b, ldb, sb},
                     beta, {c, type_c, ldc, sc}, batches);
}

// As in ROCm 6, where the name with no suffix takes an older enumeration of types.
extern "C" decltype(cublasGemmStridedBatchedEx) hipblasGemmStridedBatchedEx_v2
    __attribute__((alias("cublasGemmStridedBatchedEx")));
extern "C" int hipblasGemmStridedBatchedEx() { return 10; }  // HIPBLAS_STATUS_INVALID_ENUM
