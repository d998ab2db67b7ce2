/* For Arduino sketches. Include it before a model's header, so that the IDE finds the library. */

#include "octavo/octavo.h"
