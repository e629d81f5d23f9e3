// The part of TensorFlow's C API that the ops use.
//
// Its functions are looked up when TensorFlow is loaded, so the build needs nothing of TensorFlow's
// and serves every version of it.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace keras_bpe::tf {

struct Status;
struct Tensor;
struct Shape;
struct ShapeContext;
struct OpBuilder;
struct KernelBuilder;
struct Construction;
struct Context;

struct String {
  alignas(8) char opaque[24];
};

enum DataType : int { kInt32 = 3, kString = 7 };
enum Code : int { kOk = 0, kInvalidArgument = 3, kResourceExhausted = 8 };

class Api {
  // Becomes a pointer to any function.
  struct Address {
    void* address;
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  Address find(const char* name) const {
    if (void* const address = library_ ? dlsym(library_, name) : nullptr) return {address};
    throw std::runtime_error(std::string("TensorFlow's library does not have ") + name + ".");
  }

  void* library_;

 public:
  explicit Api(const std::string& path) : library_(dlopen(path.c_str(), RTLD_LAZY)) {}

  Status* (*new_status)() = find("TF_NewStatus");
  void (*delete_status)(Status*) = find("TF_DeleteStatus");
  void (*set_status)(Status*, Code, const char*) = find("TF_SetStatus");
  Code (*code_of)(const Status*) = find("TF_GetCode");
  const char* (*message_of)(const Status*) = find("TF_Message");

  void* (*data_of)(const Tensor*) = find("TF_TensorData");
  int64_t (*size_of)(const Tensor*) = find("TF_TensorElementCount");
  void (*delete_tensor)(Tensor*) = find("TF_DeleteTensor");
  const char* (*string_data)(const String*) = find("TF_StringGetDataPointer");
  size_t (*string_size)(const String*) = find("TF_StringGetSize");
  void (*copy_string)(String*, const char*, size_t) = find("TF_StringCopy");

  OpBuilder* (*new_op)(const char*) = find("TF_NewOpDefinitionBuilder");
  void (*add_attribute)(OpBuilder*, const char*) = find("TF_OpDefinitionBuilderAddAttr");
  void (*add_input)(OpBuilder*, const char*) = find("TF_OpDefinitionBuilderAddInput");
  void (*add_output)(OpBuilder*, const char*) = find("TF_OpDefinitionBuilderAddOutput");
  void (*set_shape_function)(OpBuilder*, void (*)(ShapeContext*, Status*)) =
      find("TF_OpDefinitionBuilderSetShapeInferenceFunction");
  void (*register_op)(OpBuilder*, Status*) = find("TF_RegisterOpDefinition");

  Shape* (*vector_shape)(ShapeContext*, size_t) = find("TF_ShapeInferenceContextVectorFromSize");
  void (*set_shape)(ShapeContext*, int, Shape*,
                    Status*) = find("TF_ShapeInferenceContextSetOutput");
  void (*delete_shape)(Shape*) = find("TF_DeleteShapeHandle");

  KernelBuilder* (*new_kernel)(const char*, const char*, void* (*)(Construction*),
                               void (*)(void*, Context*),
                               void (*)(void*)) = find("TF_NewKernelBuilder");
  void (*register_kernel)(const char*, KernelBuilder*, Status*) = find("TF_RegisterKernelBuilder");

  void (*attribute_size)(Construction*, const char*, int32_t*, int32_t*,
                         Status*) = find("TF_OpKernelConstruction_GetAttrSize");
  void (*string_attribute)(Construction*, const char*, char*, size_t,
                           Status*) = find("TF_OpKernelConstruction_GetAttrString");
  void (*integer_attribute)(Construction*, const char*, int32_t*,
                            Status*) = find("TF_OpKernelConstruction_GetAttrInt32");
  void (*bool_attribute)(Construction*, const char*, unsigned char*,
                         Status*) = find("TF_OpKernelConstruction_GetAttrBool");
  void (*fail_construction)(Construction*, Status*) = find("TF_OpKernelConstruction_Failure");

  void (*input)(Context*, int, Tensor**, Status*) = find("TF_GetInput");
  Tensor* (*allocate_output)(Context*, int, DataType, const int64_t*, int, size_t,
                             Status*) = find("TF_AllocateOutput");
  void (*fail)(Context*, Status*) = find("TF_OpKernelContext_Failure");
};

}  // namespace keras_bpe::tf
