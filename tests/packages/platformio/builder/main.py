"""Builds as the Arm platforms do, with an old C++ standard that the library has to override."""

from SCons.Script import Default, DefaultEnvironment

CORE = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os"]

env = DefaultEnvironment()
env.Replace(
    AR="arm-none-eabi-ar",
    CC="arm-none-eabi-gcc",
    CXX="arm-none-eabi-g++",
    RANLIB="arm-none-eabi-ranlib",
    PROGNAME="firmware",
)
env.Append(
    CCFLAGS=CORE,
    CXXFLAGS=["-std=gnu++11"],
    LINKFLAGS=[
        *CORE,
        "-nostartfiles",
        "-Wl,--gc-sections",
        "-Tsrc/boards/mps2.ld",
        "-Tsrc/board.ld",
    ],
    LIBS=["m"],
)
Default(env.BuildProgram())
