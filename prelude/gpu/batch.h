// A batch: the elements that one thread reads together, applies a body to, and writes together.
#pragma once

#include "gpu/access.h"

namespace fuse::gpu {

template <int Slot>
struct SlotOf {
  static constexpr int slot = Slot;
};

template <int... Slot>
struct Slots {
  template <class F>
  static FUSE_FN void each([[maybe_unused]] F f) {
    (f(SlotOf<Slot>{}), ...);
  }
};

template <int Below, int... Slot>
struct SlotsBelow : SlotsBelow<Below - 1, Below - 1, Slot...> {};
template <int... Slot>
struct SlotsBelow<0, Slot...> {
  using type = Slots<Slot...>;
};
using AllSlots = typename SlotsBelow<operands>::type;

template <class Field>
constexpr int slot_of = 0;
template <class T, int Slot>
constexpr int slot_of<In<T, Slot>> = Slot;
template <class T, int Slot>
constexpr int slot_of<Out<T, Slot>> = Slot;
template <int Slot>
constexpr int slot_of<Index<Slot>> = Slot;

// What `at` and `row` share. `Self` has `get` and `put`, which move an element's bits.
template <class Self>
struct Cursor {
  static constexpr int lanes = 1;

  template <class T>
  FUSE_FN Vec<T, 1> splat(T x) const {
    return fuse::splat<1>(x);
  }

  template <class T, int Slot>
  FUSE_FN Vec<T, 1> load(const In<T, Slot>&) {
    return from_raw<T>(static_cast<Self*>(this)->template get<Slot>());
  }

  template <int Slot>
  FUSE_FN Vec<i64, 1> load(const Index<Slot>&) {
    return from_raw<i64>(static_cast<Self*>(this)->template get<Slot>());
  }

  template <class T, int Slot, class V>
  FUSE_FN void store(const Out<T, Slot>&, const V& x) {
    static_cast<Self*>(this)->template put<Slot>(to_raw<Raw<Slot>>(x));
  }
};

// One element of a batch.
template <class Batch>
struct At : Cursor<At<Batch>> {
  Batch& batch;
  int chunk, lane;

  FUSE_FN At(Batch& batch, int chunk, int lane) : batch(batch), chunk(chunk), lane(lane) {}

  template <int Slot>
  FUSE_FN Raw<Slot> get() const {
    return batch.template held<Slot>().chunks[chunk].raw[lane];
  }

  template <int Slot>
  FUSE_FN void put(Raw<Slot> raw) {
    batch.template held<Slot>().chunks[chunk].raw[lane] = raw;
  }

  template <class R, class... V>
  FUSE_FN void add(R& accumulator, const V&... x) const {
    accumulator.add(x...);
  }

  // A row that is held in registers has its values shared between passes by the compiler.
  template <class V>
  FUSE_FN V keep(int, const V& x) const {
    return x;
  }

  template <class V>
  FUSE_FN V recall(int, const V& again) const {
    return again;
  }

  template <class R, class V>
  FUSE_FN auto scan(R& accumulator, const V& x) const {
    accumulator.add(x);
    return accumulator.result();
  }
};

template <int Slot, int Width, int Depth>
struct Held {
  Chunk<Slot, Width> chunks[Depth];
  bool is_read;  // known when compiling, since a batch's life is straight-line code
};

template <int Width, int Depth, class = AllSlots>
struct Batch;

// Start one zeroed. The registers of an operand that is never touched cost nothing.
template <int Width, int Depth, int... Slot>
struct Batch<Width, Depth, Slots<Slot...>> : Held<Slot, Width, Depth>... {
  Point points[Depth];
  bool exists[Depth];

  template <int S>
  FUSE_FN Held<S, Width, Depth>& held() {
    return *this;
  }

  // Puts the chunks `step` apart in `row`. Those from `end` on do not exist.
  FUSE_FN void place(const Grid& grid, const Point& row, Size first, Size step, Size end) {
    repeat<Depth>([&](int k) FUSE_INLINE {
      points[k] = row.moved_to(grid, first + k * step);
      exists[k] = points[k].position < end;
    });
  }

  // Issues the loads of every chunk, unless that has been done, so that all are in flight at once.
  template <int S>
  FUSE_FN void read_one(const Operands& from) {
    if (role<S> == 'o' || held<S>().is_read) return;
    held<S>().is_read = true;
    repeat<Depth>([&](int k) FUSE_INLINE {
      if (exists[k]) from.read(points[k], held<S>().chunks[k]);
    });
  }

  template <int... S>
  FUSE_FN void read(Slots<S...>, [[maybe_unused]] const Operands& from) {
    (read_one<S>(from), ...);
  }

  template <class Body>
  FUSE_FN void apply(const Body& body) {
    repeat<Depth>([&](int k) FUSE_INLINE {
      if (!exists[k]) return;
      repeat<Width>([&](int lane) FUSE_INLINE {
        At<Batch> at(*this, k, lane);
        body(at);
      });
    });
  }

  template <int S>
  FUSE_FN void write_one(const Operands& to) {
    if constexpr (role<S> == 'o') {
      repeat<Depth>([&](int k) FUSE_INLINE {
        if (exists[k]) to.write(points[k], held<S>().chunks[k]);
      });
    }
  }

  template <int... S>
  FUSE_FN void write(Slots<S...>, [[maybe_unused]] const Operands& to) {
    (write_one<S>(to), ...);
  }

  template <class Used, class Body>
  FUSE_FN void run(Used used, const Operands& memory, const Body& body) {
    read(used, memory);
    apply(body);
    write(used, memory);
  }
};

}  // namespace fuse::gpu
