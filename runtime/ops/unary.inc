// The functions of one element. Each line is all that Octavo knows of one: its kernels, integer
// tables, quantization rule, firmware symbol and gradient follow from it.
//
//   OCTAVO_UNARY(stored name, constant, f(x, alpha), f'(x, alpha) given y = f, UnaryOptions...)
//
// In f, `Math` is one of the two in runtime/strict_math.h.
//
// Only training evaluates the slope. It is NAN for a step function, before which nothing could
// learn, and `Over` is a division that gives 0 for a divisor of 0.

// clang-format off
OCTAVO_UNARY(abs, kAbs, std::abs(x), x > 0 ? 1 : (x < 0 ? -1 : 0),
             .traits = {.commutes_with_scale = true})
OCTAVO_UNARY(atan, kAtan, Math::Atan(x), 1 / (1 + x * x))
OCTAVO_UNARY(ceil, kCeil, std::ceil(x), NAN)
// With "clamp": ReLU, ReLU6 and the like.
OCTAVO_UNARY(clip, kClip, x, 1,
             .traits = {.commutes_with_clamp = true, .commutes_with_scale = true,
                        .fuses_activation = true})
OCTAVO_UNARY(cos, kCos, Math::Cos(x), -std::sin(x))
OCTAVO_UNARY(elu, kElu, x < 0 ? alpha * Math::Expm1(x) : x, x < 0 ? y + alpha : 1)
OCTAVO_UNARY(erf, kErf, Math::Erf(x), 2 * kInverseRootPi * std::exp(-x * x))
OCTAVO_UNARY(exp, kExp, Math::Exp(x), y)
OCTAVO_UNARY(floor, kFloor, std::floor(x), NAN)
OCTAVO_UNARY(gelu, kGelu, 0.5F * x * Math::Erfc(x * -0.70710678F),
             std::erfc(-x * kRootHalf) / 2 + x * kRootHalf * kInverseRootPi * std::exp(-x * x / 2),
             .steps = float32_steps::Function::kGelu)
OCTAVO_UNARY(gelu_tanh, kGeluTanh,
             0.5F * x * (1 + Math::Tanh(0.79788456F * (x + 0.044715F * x * x * x))),
             GeluTanhSlope(x), .steps = float32_steps::Function::kGeluTanh)
OCTAVO_UNARY(hard_sigmoid, kHardSigmoid, Clamp(alpha * x + 0.5F, 0.0F, 1.0F),
             y > 0 && y < 1 ? alpha : 0)
OCTAVO_UNARY(hard_swish, kHardSwish, x * Clamp(x + 3, 0.0F, 6.0F) / 6,
             x < -3 ? 0 : (x > 3 ? 1 : x / 3 + 0.5F))
OCTAVO_UNARY(leaky_relu, kLeakyRelu, x < 0 ? alpha * x : x, x < 0 ? alpha : 1,
             .traits = {.commutes_with_scale = true})
OCTAVO_UNARY(log, kLog, Math::Log(x), Over(1, x))
OCTAVO_UNARY(logistic, kLogistic, 1 / (1 + Math::Exp(-x)), y * (1 - y),
             .range = OutputRange::kUnit, .flat_beyond = {6.3F, 12},
             .steps = float32_steps::Function::kLogistic)
OCTAVO_UNARY(neg, kNeg, -x, -1, .traits = {.commutes_with_scale = true})
OCTAVO_UNARY(reciprocal, kReciprocal, 1 / x, Over(-1, x * x))
OCTAVO_UNARY(round, kRound, std::nearbyint(x), NAN)  // Halves go to even.
OCTAVO_UNARY(rsqrt, kRsqrt, 1 / std::sqrt(x), Over(-y, 2 * x))
OCTAVO_UNARY(sign, kSign, x > 0 ? 1 : (x < 0 ? -1 : x), NAN)
OCTAVO_UNARY(silu, kSilu, x / (1 + Math::Exp(-x)), y + Logistic(x) * (1 - y),
             .steps = float32_steps::Function::kSilu)
OCTAVO_UNARY(sin, kSin, Math::Sin(x), std::cos(x))
OCTAVO_UNARY(sinh, kSinh, Math::Sinh(x), std::cosh(x))
OCTAVO_UNARY(softplus, kSoftplus, x > 20 ? x : Math::Log1p(Math::Exp(x)), Logistic(x))
OCTAVO_UNARY(sqrt, kSqrt, std::sqrt(x), Over(0.5F, y))
OCTAVO_UNARY(square, kSquare, x * x, 2 * x)
OCTAVO_UNARY(tan, kTan, Math::Tan(x), 1 + y * y)
OCTAVO_UNARY(tanh, kTanh, Math::Tanh(x), 1 - y * y,
             .range = OutputRange::kSignedUnit, .flat_beyond = {3.2F, 6},
             .steps = float32_steps::Function::kTanh)
// clang-format on
