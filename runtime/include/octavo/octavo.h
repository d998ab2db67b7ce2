/* Octavo's C interface: runs an .octavo model in memory that the caller owns.
 *
 * A model is checked and prepared once, never changes, and may be shared by any threads. An
 * interpreter holds the tensors and state of one running copy, and one thread uses it at a time.
 * On a CPU neither needs destroying: once it is no longer used, its memory may be reused.
 */

#ifndef OCTAVO_OCTAVO_H_
#define OCTAVO_OCTAVO_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __GNUC__
#define OCTAVO_API __attribute__((visibility("default")))
#define OCTAVO_ALIGNED __attribute__((aligned(OCTAVO_ALIGNMENT)))
#elif defined(__cplusplus)
#define OCTAVO_API
#define OCTAVO_ALIGNED alignas(OCTAVO_ALIGNMENT)
#else
#define OCTAVO_API
#define OCTAVO_ALIGNED _Alignas(OCTAVO_ALIGNMENT)
#endif

/* Of the memory for a model or an interpreter. The file's bytes need only 16. */
#define OCTAVO_ALIGNMENT 64
#define OCTAVO_MAX_RANK 8
#define OCTAVO_MAX_AXES 64 /* That are open. */

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t octavo_status;
enum {
  OCTAVO_OK = 0,
  OCTAVO_INVALID_MODEL = 1,   /* The file breaks a rule of the format. */
  OCTAVO_UNSUPPORTED = 2,     /* It may be valid, but this build or machine cannot run it. */
  OCTAVO_OUT_OF_MEMORY = 3,   /* A buffer is too small; the message gives the need. */
  OCTAVO_INVALID_ARGUMENT = 4 /* The call, or the data that it was given, is wrong. */
};

/* The last failure of the calls that were given it. Success leaves it alone. It may be NULL. */
typedef struct octavo_error {
  octavo_status status;
  char message[256];
} octavo_error;

typedef int32_t octavo_type;
enum {
  OCTAVO_FLOAT32 = 0,
  OCTAVO_INT8 = 1,
  OCTAVO_UINT8 = 2,
  OCTAVO_INT16 = 3,
  OCTAVO_INT32 = 4,
  OCTAVO_INT64 = 5,
  OCTAVO_BOOL = 6,
  OCTAVO_FLOAT16 = 8
};

/* An input or an output. Its pointers last as long as its interpreter. Where shapes are open, its
 * shape and size are those of the present extents. */
typedef struct octavo_tensor {
  const char* name;
  void* data; /* Row-major. An output is for reading only. */
  size_t bytes;
  octavo_type type;
  int32_t rank;
  int32_t shape[OCTAVO_MAX_RANK];
  float scale; /* real = scale * (stored - zero_point); 0 if it is not quantized. */
  int32_t zero_point;
} octavo_tensor;

typedef struct octavo_file octavo_file;
typedef struct octavo_kernel octavo_kernel;
typedef struct octavo_model octavo_model;
typedef struct octavo_interpreter octavo_interpreter;

/* The code that a model may use: from octavo_backend_find, or from `octavo convert -o model.h`. */
typedef struct octavo_backend {
  const octavo_kernel* const* kernels;
  size_t count;
} octavo_backend;

typedef struct octavo_config {
  const void* data; /* An .octavo file. It is read in place, so must outlive the model. */
  size_t bytes;
  octavo_backend backend;
  int32_t threads; /* How many an executor will offer; 1 without one. */
} octavo_config;

/* Lends threads to an interpreter. `run` calls task(context, i) once for each i in [0, count), in
 * any order and on any threads, and returns when all have. */
typedef struct octavo_executor {
  void (*run)(void* pool, int count, void (*task)(const void* context, int index),
              const void* context);
  void* pool;
} octavo_executor;

/* Such as "0.1.0". */
OCTAVO_API const char* octavo_version(void);

/* The exact size of the memory that octavo_model_create needs for this configuration. */
OCTAVO_API octavo_status octavo_model_bytes(const octavo_config* config, size_t* bytes,
                                            octavo_error* error);
OCTAVO_API octavo_status octavo_model_create(const octavo_config* config, void* memory,
                                             size_t bytes, const octavo_model** model,
                                             octavo_error* error);
OCTAVO_API size_t octavo_input_count(const octavo_model* model);
OCTAVO_API size_t octavo_output_count(const octavo_model* model);
OCTAVO_API octavo_status octavo_find_input(const octavo_model* model, const char* name,
                                           size_t* index, octavo_error* error);
OCTAVO_API octavo_status octavo_find_output(const octavo_model* model, const char* name,
                                            size_t* index, octavo_error* error);

/* The exact size of the memory that each interpreter of this model needs. */
OCTAVO_API size_t octavo_interpreter_bytes(const octavo_model* model);
/* With a NULL executor, everything runs on the calling thread. State starts reset. */
OCTAVO_API octavo_status octavo_interpreter_create(const octavo_model* model, void* memory,
                                                   size_t bytes, const octavo_executor* executor,
                                                   octavo_interpreter** interpreter,
                                                   octavo_error* error);

/* On a back end from octavo_backend_find, inputs keep their values from run to run. With the
 * kernels of a generated header a run reuses their memory, so fill them before each. Outputs are
 * valid from the end of a run until an input is written. */
OCTAVO_API octavo_status octavo_input(octavo_interpreter* interpreter, size_t index,
                                      octavo_tensor* tensor, octavo_error* error);
OCTAVO_API octavo_status octavo_output(const octavo_interpreter* interpreter, size_t index,
                                       octavo_tensor* tensor, octavo_error* error);
OCTAVO_API octavo_status octavo_invoke(octavo_interpreter* interpreter, octavo_error* error);
/* Called after each node, with its index in `octavo inspect` and its first output, which is valid
 * only during the call. Nodes that run as one step give one call, for the last of them. */
typedef void (*octavo_hook)(void* context, int32_t node, const void* output, size_t bytes);
OCTAVO_API octavo_status octavo_invoke_with_hook(octavo_interpreter* interpreter, octavo_hook hook,
                                                 void* context, octavo_error* error);
/* Recurrent state carries over from one run to the next, until this. */
OCTAVO_API void octavo_reset(octavo_interpreter* interpreter);

/* Open shapes. An axis that the source leaves open has a name, and can take any extent up to a
 * bound: the file's, or the caller's. A batch without one has the bound 1. */

typedef struct octavo_axis {
  const char* name;
  int32_t extent; /* That at which an interpreter starts, unless the bound is less. */
  int32_t bound;  /* 0 if the file has none. */
} octavo_axis;

typedef struct octavo_extent {
  const char* axis;
  int32_t extent;
} octavo_extent;

/* Gives the number of open axes, and as many of them as `axes` has room for. */
OCTAVO_API octavo_status octavo_axes(const octavo_config* config, octavo_axis* axes,
                                     size_t capacity, size_t* count, octavo_error* error);
/* As octavo_model_bytes and octavo_model_create, with the largest extent of some axes. */
OCTAVO_API octavo_status octavo_bounded_model_bytes(const octavo_config* config,
                                                    const octavo_extent* bounds, size_t count,
                                                    size_t* bytes, octavo_error* error);
OCTAVO_API octavo_status octavo_bounded_model_create(const octavo_config* config,
                                                     const octavo_extent* bounds, size_t count,
                                                     void* memory, size_t bytes,
                                                     const octavo_model** model,
                                                     octavo_error* error);
/* The name of an axis of an input, or NULL if that is fixed. */
OCTAVO_API const char* octavo_input_axis(const octavo_model* model, size_t input, int32_t axis);
/* Sets the extents of some axes, and allocates nothing. State stays; write the inputs again. On
 * failure nothing has changed. An output whose size depends on the data has it after a run. */
OCTAVO_API octavo_status octavo_resize(octavo_interpreter* interpreter,
                                       const octavo_extent* extents, size_t count,
                                       octavo_error* error);
/* For moving on to larger bounds. Both models were created from the same `data`. */
OCTAVO_API octavo_status octavo_copy_state(const octavo_interpreter* from, octavo_interpreter* to,
                                           octavo_error* error);

/* The rest is not in the runtime for firmware. */

/* Maps a file, and sets the `data` and `bytes` of a configuration. Nothing may write to the file
 * until octavo_file_load returns. */
OCTAVO_API octavo_status octavo_file_open(const char* path, octavo_file** file,
                                          octavo_config* config, octavo_error* error);
/* Creates a model from it, as octavo_bounded_model_create does, and then detaches it: what the
 * model still reads is copied in place, and weights that it has packed are dropped. No other model
 * can be created from the file after that, unless `keep_weights` is nonzero. */
OCTAVO_API octavo_status octavo_file_load(octavo_file* file, const octavo_config* config,
                                          const octavo_extent* bounds, size_t count,
                                          int keep_weights, void* memory, size_t bytes,
                                          const octavo_model** model, octavo_error* error);
/* After the last use of its models. */
OCTAVO_API void octavo_file_close(octavo_file* file);

/* "auto" for the fastest on this CPU, a name that `octavo backends` lists, or "cuda:N". */
OCTAVO_API octavo_status octavo_backend_find(const char* name, octavo_backend* backend,
                                             octavo_error* error);
/* As octavo_invoke, with a pointer to GPU memory for each input and output, in the order of a
 * cudaStream_t. A NULL pointer or list stands for the interpreter's own tensors. It returns before
 * the run has ended only if the host has no part in it. */
OCTAVO_API octavo_status octavo_invoke_on_device(octavo_interpreter* interpreter,
                                                 const void* const* inputs, void* const* outputs,
                                                 void* stream, octavo_error* error);
/* Frees what a model on the "cuda" back end holds on the GPU. Other models need no such call. */
OCTAVO_API void octavo_model_release(const octavo_model* model);
/* A ready executor, for one interpreter at a time. `threads` counts the caller's own. */
OCTAVO_API octavo_status octavo_threads_start(int32_t threads, octavo_executor* executor,
                                              octavo_error* error);
OCTAVO_API void octavo_threads_stop(octavo_executor* executor);

#ifdef __cplusplus
}
#endif

#endif /* OCTAVO_OCTAVO_H_ */
