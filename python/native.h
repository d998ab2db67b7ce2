// octavo._native: what the Python package needs of C++. It is private to that package.

#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace octavo {

namespace nb = nanobind;

using Released = nb::call_guard<nb::gil_scoped_release>;
template <typename T>
using Vector = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// Paths and names need not be UTF-8, so they cross as bytes one way and leniently the other.
inline std::string ToBytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline nb::object ToText(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

void DefineJobs(nb::module_& module);

}  // namespace octavo
