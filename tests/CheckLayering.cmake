# cmake -DROOT=FOLDER -P CheckLayering.cmake
#
# Holds the sources to the table of folders in docs/architecture.md. Every folder and subfolder must
# have a row, and may include only from itself and the rows above it, so there can be no cycle.

cmake_minimum_required(VERSION 3.25)

file(READ ${CMAKE_CURRENT_LIST_DIR}/../docs/architecture.md page)
string(REGEX REPLACE ".*\n## Folders\n([^#]*).*" "\\1" section "${page}")
string(REGEX MATCHALL "\n\\| `[a-z/]+/`" order "${section}")
list(TRANSFORM order REPLACE ".*`(.*)/`" "\\1")
set(tops ${order})
list(TRANSFORM tops REPLACE "/.*" "")
list(REMOVE_DUPLICATES tops)
list(JOIN tops "|" ours)
# Pairs of which neither may use the other.
set(apart "^kernels/cpu.*>kernels/cuda|^kernels/cuda.*>kernels/cpu|^data.*>formats|^python.*>tools")

set(patterns ${tops})
list(TRANSFORM patterns REPLACE ".+" "${ROOT}/\\0/*")
file(GLOB_RECURSE files RELATIVE ${ROOT} ${patterns})
list(FILTER files INCLUDE REGEX "\\.(c|cc|cu|h|hpp|inc)$")
if(NOT files)
  message(FATAL_ERROR "'${ROOT}' holds no sources to check")
endif()
foreach(file IN LISTS files)
  cmake_path(GET file PARENT_PATH folder)
  list(FIND order ${folder} own)
  if(own EQUAL -1)
    message(SEND_ERROR " docs/architecture.md does not list ${folder}/")
  endif()
  file(STRINGS ${ROOT}/${file} lines REGEX "^ *# *include *[<\"](\\.\\.|bench|tests|${ours})/")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "^[^<\"]*.([^>\"]*).*" "\\1" header "${line}")
    cmake_path(GET header PARENT_PATH used)
    list(FIND order ${used} theirs)
    if(theirs EQUAL -1 OR theirs GREATER own OR "${folder}>${used}" MATCHES "${apart}")
      message(SEND_ERROR " ${file} may not include ${header}")
    endif()
  endforeach()
endforeach()
