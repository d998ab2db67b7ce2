// Every operator's definition, for code that deals in many of them.

#pragma once

#include "runtime/ops/binary.h"
#include "runtime/ops/conversion.h"
#include "runtime/ops/detection.h"
#include "runtime/ops/dynamic.h"
#include "runtime/ops/fake_quant.h"
#include "runtime/ops/indexing.h"
#include "runtime/ops/logic.h"
#include "runtime/ops/matmul.h"
#include "runtime/ops/normalize.h"
#include "runtime/ops/open.h"
#include "runtime/ops/pool.h"
#include "runtime/ops/rearrange.h"
#include "runtime/ops/recurrent.h"
#include "runtime/ops/reduce.h"
#include "runtime/ops/reshape.h"
#include "runtime/ops/resize.h"
#include "runtime/ops/softmax.h"
#include "runtime/ops/transpose_conv.h"
#include "runtime/ops/unary.h"
#include "runtime/ops/weighted_sum.h"
