// What the runtime uses of C++20's library, in a form that firmware can also compile as C++17.
//
// Under C++20 each name stands for the standard one, so code above the runtime passes std::span as
// it likes. Of the language, the runtime uses only designated initializers from C++20, which GCC
// and Clang take in C++17 too.

#pragma once

#if __cplusplus < 201703L
#error "Octavo needs C++17 or later"
#endif

#include <cstddef>
#include <cstring>
#include <iterator>
#include <type_traits>

#include "runtime/arduino_flags.h"

// Some compilers take -std=c++2a and have only part of its library.
#if __cplusplus > 201703L && __has_include(<span>) && __has_include(<bit>)
#include <bit>
#include <span>
#endif

// Makes it an error if a variable would be initialized at start-up, which firmware may not run.
#if defined(__cpp_constinit)
#define OCTAVO_CONSTINIT constinit
#elif defined(__clang__)
#define OCTAVO_CONSTINIT __attribute__((require_constant_initialization))
#elif __GNUC__ >= 10
#define OCTAVO_CONSTINIT __constinit
#else
#define OCTAVO_CONSTINIT
#endif

namespace octavo {

// Always write the element type: few compilers can deduce it through an alias.
#ifdef __cpp_lib_span

template <typename T>
using Span = std::span<T>;

#else

template <typename T>
class Span {
  // It may add const, but not convert to a base class, whose stride would differ.
  template <typename Pointer>
  using IfViewable =
      std::enable_if_t<std::is_convertible_v<std::remove_pointer_t<Pointer> (*)[], T (*)[]>>;

 public:
  constexpr Span() = default;
  constexpr Span(T* data, size_t size) : data_(data), size_(size) {}
  // A template, so that a size of 0 is not taken for a null pointer.
  template <typename End, typename = IfViewable<End*>>
  constexpr Span(T* begin, End* end) : data_(begin), size_(static_cast<size_t>(end - begin)) {}
  // From an array, or from anything else with data() and size().
  template <typename Range, typename = IfViewable<decltype(std::data(std::declval<Range&>()))>>
  constexpr Span(Range&& range) : data_(std::data(range)), size_(std::size(range)) {}

  constexpr T* data() const { return data_; }
  constexpr size_t size() const { return size_; }
  constexpr size_t size_bytes() const { return size_ * sizeof(T); }
  constexpr bool empty() const { return size_ == 0; }

  constexpr T* begin() const { return data_; }
  constexpr T* end() const { return data_ + size_; }
  constexpr T& operator[](size_t index) const { return data_[index]; }
  constexpr T& front() const { return data_[0]; }
  constexpr T& back() const { return data_[size_ - 1]; }

  constexpr Span first(size_t count) const { return {data_, count}; }
  constexpr Span last(size_t count) const { return {end() - count, count}; }
  constexpr Span subspan(size_t offset) const { return {data_ + offset, size_ - offset}; }
  constexpr Span subspan(size_t offset, size_t count) const { return {data_ + offset, count}; }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
};

#endif

// The runtime may not use it in a constant expression, since under C++17 it is none.
#ifdef __cpp_lib_bit_cast

template <typename To, typename From>
constexpr To BitCast(const From& from) {
  return std::bit_cast<To>(from);
}

#else

template <typename To, typename From>
To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  static_assert(std::is_trivially_copyable_v<To> && std::is_trivially_copyable_v<From>);
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

#endif

// std::any_of unrolls its loop even at -Os, and so takes seven copies of the test.
template <typename Range, typename Test>
constexpr bool AnyOf(const Range& range, const Test& test) {
  for (const auto& element : range) {
    if (test(element)) return true;
  }
  return false;
}

// T, for a parameter from which T should not be deduced.
template <typename T>
using TypeIdentity = std::enable_if_t<true, T>;

}  // namespace octavo
