// TensorFlow's C API with exceptions and owners, in place of statuses and handles.
#pragma once

#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tensorflow_api.h"

namespace keras_bpe::tf {

inline const Api* api = nullptr;  // Set once, before any op is registered.

class OwnedStatus {
 public:
  Status* get() const { return status_.get(); }

  void check() const {
    const Code code = api->code_of(get());
    if (code == kResourceExhausted) throw std::bad_alloc();
    if (code != kOk) throw std::runtime_error(api->message_of(get()));
  }

 private:
  std::unique_ptr<Status, void (*)(Status*)> status_{api->new_status(), api->delete_status};
};

// The elements of a tensor of any shape.
template <class T>
class Values {
 public:
  explicit Values(Tensor* tensor) : tensor_(tensor, api->delete_tensor) {}

  T* data() const { return data_; }
  size_t size() const { return size_; }
  T& operator[](size_t index) const { return data_[index]; }

 private:
  std::unique_ptr<Tensor, void (*)(Tensor*)> tensor_;
  T* data_ = static_cast<T*>(api->data_of(tensor_.get()));
  size_t size_ = api->size_of(tensor_.get());
};

inline std::string_view view_of(const String& text) {
  return {api->string_data(&text), api->string_size(&text)};
}

class Attributes {
 public:
  explicit Attributes(Construction* construction) : construction_(construction) {}

  std::string text(const char* name) const {
    int32_t count = 0, size = 0;
    api->attribute_size(construction_, name, &count, &size, status_.get());
    status_.check();
    std::string value(size, '\0');
    api->string_attribute(construction_, name, value.data(), size, status_.get());
    status_.check();
    return value;
  }

  int32_t integer(const char* name) const {
    int32_t value = 0;
    api->integer_attribute(construction_, name, &value, status_.get());
    status_.check();
    return value;
  }

  bool flag(const char* name) const {
    unsigned char value = 0;
    api->bool_attribute(construction_, name, &value, status_.get());
    status_.check();
    return value;
  }

 private:
  Construction* construction_;
  OwnedStatus status_;
};

// One run of an op. TensorFlow has checked the types of its inputs, and nothing else.
class Call {
 public:
  explicit Call(Context* context) : context_(context) {}

  template <class T>
  Values<const T> input(int index) const {
    Tensor* tensor = nullptr;
    api->input(context_, index, &tensor, status_.get());
    status_.check();
    return Values<const T>(tensor);
  }

  // A vector.
  template <class T>
  Values<T> output(int index, int64_t size) const {
    static_assert(std::is_same_v<T, String> || std::is_same_v<T, int32_t>);
    constexpr DataType type = std::is_same_v<T, String> ? kString : kInt32;
    Tensor* const tensor =
        api->allocate_output(context_, index, type, &size, 1, size * sizeof(T), status_.get());
    status_.check();
    return Values<T>(tensor);
  }

 private:
  Context* context_;
  OwnedStatus status_;
};

// No exception may reach TensorFlow, so `fail(owner, status)` gets it instead.
template <class Owner, class Work>
void reporting_to(void (*fail)(Owner*, Status*), Owner* owner, Work work) {
  try {
    work();
  } catch (const std::exception& error) {
    const bool lacks_memory = dynamic_cast<const std::bad_alloc*>(&error);
    const OwnedStatus status;
    api->set_status(status.get(), lacks_memory ? kResourceExhausted : kInvalidArgument,
                    error.what());
    fail(owner, status.get());
  }
}

// `Op` lists its attributes, inputs and outputs, is made from Attributes, and is called with a Call
// from any number of threads. Its outputs are vectors.
template <class Op>
void register_op() {
  OpBuilder* const builder = api->new_op(Op::kName);
  for (const char* attribute : Op::kAttributes) api->add_attribute(builder, attribute);
  for (const char* input : Op::kInputs) api->add_input(builder, input);
  for (const char* output : Op::kOutputs) api->add_output(builder, output);
  api->set_shape_function(builder, [](ShapeContext* context, Status* status) {
    Shape* const of_any_size = api->vector_shape(context, -1);
    for (size_t index = 0; index < std::size(Op::kOutputs); ++index) {
      api->set_shape(context, index, of_any_size, status);
    }
    api->delete_shape(of_any_size);
  });
  const auto create = [](Construction* construction) {
    void* op = nullptr;
    reporting_to(api->fail_construction, construction,
                 [&] { op = new Op(Attributes(construction)); });
    return op;
  };
  const auto compute = [](void* op, Context* context) {
    reporting_to(api->fail, context, [&] { (*static_cast<const Op*>(op))(Call(context)); });
  };
  const auto destroy = [](void* op) { delete static_cast<Op*>(op); };
  const OwnedStatus status;
  api->register_op(builder, status.get());
  status.check();
  api->register_kernel(Op::kName, api->new_kernel(Op::kName, "CPU", create, compute, destroy),
                       status.get());
  status.check();
}

}  // namespace keras_bpe::tf
