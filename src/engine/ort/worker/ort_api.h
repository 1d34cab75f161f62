/* As much of ONNX Runtime's C API as the worker uses, under the API's own names. */
#ifndef OXP_ENGINE_ORT_WORKER_ORT_API_H
#define OXP_ENGINE_ORT_WORKER_ORT_API_H

#include <stddef.h>
#include <stdint.h>

#define OLDEST_API_VERSION 18
/* The slots from here on came with that release, and are NULL unless a plugin is to be loaded. */
#define FIRST_PLUGIN_SLOT 301
#define PLUGIN_API_VERSION 22

typedef struct OrtCUDAProviderOptionsV2 OrtCUDAProviderOptionsV2;
typedef struct OrtDnnlProviderOptions OrtDnnlProviderOptions;
typedef struct OrtEnv OrtEnv;
typedef struct OrtEpDevice OrtEpDevice;
typedef struct OrtHardwareDevice OrtHardwareDevice;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtROCMProviderOptions OrtROCMProviderOptions;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSequenceTypeInfo OrtSequenceTypeInfo;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus;
typedef struct OrtTensorRTProviderOptionsV2 OrtTensorRTProviderOptionsV2;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtThreadingOptions OrtThreadingOptions;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;

typedef enum OrtLoggingLevel {
    ORT_LOGGING_LEVEL_VERBOSE = 0,
    ORT_LOGGING_LEVEL_FATAL = 4,
} OrtLoggingLevel;

typedef enum GraphOptimizationLevel {
    ORT_DISABLE_ALL = 0,
    ORT_ENABLE_BASIC = 1,
    ORT_ENABLE_EXTENDED = 2,
    ORT_ENABLE_ALL = 99,
} GraphOptimizationLevel;

/* Up to FLOAT4E2M1 the numbers are those of TensorProto.DataType. */
typedef enum ONNXTensorElementDataType {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1 = 23,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 = 24,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 = 25,
} ONNXTensorElementDataType;

typedef enum ONNXType {
    ONNX_TYPE_TENSOR = 1,
    ONNX_TYPE_SEQUENCE = 2,
    ONNX_TYPE_MAP = 3,
} ONNXType;

typedef enum OrtAllocatorType {
    OrtInvalidAllocator = -1,
    OrtDeviceAllocator = 0,
} OrtAllocatorType;

typedef enum OrtHardwareDeviceType {
    OrtHardwareDeviceType_CPU = 0,
    OrtHardwareDeviceType_GPU = 1,
    OrtHardwareDeviceType_NPU = 2,
} OrtHardwareDeviceType;

typedef enum OrtMemType {
    OrtMemTypeCPU = -1,
    OrtMemTypeDefault = 0,
} OrtMemType;

typedef void (*OrtLoggingFunction)(void *context, OrtLoggingLevel severity, const char *category,
                                   const char *log, const char *location, const char *message);

typedef struct OrtAllocator OrtAllocator;
struct OrtAllocator {
    uint32_t version;
    void *(*Alloc)(OrtAllocator *self, size_t size);
    void (*Free)(OrtAllocator *self, void *memory);
    const OrtMemoryInfo *(*Info)(const OrtAllocator *self);
    void *(*Reserve)(OrtAllocator *self, size_t size);
    void *later[11]; /* null, for runtimes that look at newer members whatever the version */
};

typedef struct OrtApiBase {
    const void *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
} OrtApiBase;

typedef struct ort_api {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define SLOT(position, name, result, parameters) result(*name) parameters;
#include "engine/ort/worker/ort_slots.inc"
#undef SLOT
} ort_api;

#endif
