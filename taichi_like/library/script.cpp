#include "taichi_like/library/script.h"

#include <algorithm>
#include <span>
#include <utility>

#include "taichi_like/core/context.h"
#include "taichi_like/lang/simt.h"

namespace taichi_like::detail::library {
namespace {

using ir::Id;
using ir::Op;

thread_local KernelBuilder* current_kernel = nullptr;
thread_local ir::Builder* current_code = nullptr;

Type common_type(std::span<const Expr> operands) {
  const auto is_real = [](const Expr& x) { return !x.value().is_literal && is_float(x.type()); };
  const auto is_literal = [](const Expr& x) { return x.value().is_literal; };
  const bool has_real = std::ranges::any_of(operands, is_real);
  const bool has_only_literals = std::ranges::all_of(operands, is_literal);
  Type type = Type::U1;
  for (const Expr& x : operands) {
    if (!is_literal(x) || has_only_literals || (is_float(x.type()) && !has_real))
      type = promote(type, x.type());
  }
  return type;
}

Shape common_shape(std::span<const Expr> operands) {
  Shape shape;
  for (const Expr& x : operands) shape = broadcast(shape, x.value().shape, "an operation");
  return shape;
}

template <class Make>
Expr each(Shape shape, const Make& make) {
  Value result = generate(Type::Void, shape, make);
  result.type = code().type(result.ids[0]);
  return result;
}

Id entry(const Expr& x, std::uint32_t k, Type type) { return code().cast(type, x.value().at(k)); }

// The builder leaves these to each device's math library. Outside a kernel, the host's is meant.
bool is_host_call(Op op) { return current_kernel == nullptr && ir::is_library_call(op); }

}  // namespace

double number_of(Id constant) { return code().module().constant(constant).value().as_float(); }

Writing::Writing(ir::Builder& code)
    : outer_kernel_(std::exchange(current_kernel, nullptr)),
      outer_code_(std::exchange(current_code, &code)) {}

Writing::Writing(KernelBuilder& kernel) : Writing(kernel.ir()) { current_kernel = &kernel; }

Writing::~Writing() {
  current_kernel = outer_kernel_;
  current_code = outer_code_;
}

KernelBuilder& kernel() { return *current_kernel; }
ir::Builder& code() { return *current_code; }
bool on_gpu() { return kernel().context()->cuda() != nullptr; }

Expr::Expr(int number) : Expr(code().integer(Type::I32, number)) { value_.is_literal = true; }

Expr::Expr(std::int64_t number) : Expr(code().integer(Type::I64, number)) {
  value_.is_literal = true;
}

Expr::Expr(double number) : Expr(code().real(Type::F64, number)) { value_.is_literal = true; }

Expr Expr::slice(int first, int count) const {
  return each(Shape::vector(count), [&](std::uint32_t k) { return value_.ids[first + k]; });
}

Expr Expr::to(Type type) const {
  return each(value_.shape, [&](std::uint32_t k) { return entry(*this, k, type); });
}

Expr Expr::bits(Type type) const {
  return each(value_.shape, [&](std::uint32_t k) { return code().bit_cast(type, value_.ids[k]); });
}

Expr join(const std::vector<Expr>& parts) {
  Value joined{common_type(parts), {}, {}};
  for (const Expr& part : parts) {
    for (const Id id : part.value().ids) joined.ids.push_back(code().cast(joined.type, id));
  }
  joined.shape = Shape::vector(joined.ids.size());
  return joined;
}

Expr vector_of(int size, const std::function<Expr(int)>& entry) {
  std::vector<Expr> parts;
  parts.reserve(size);
  for (int k = 0; k < size; ++k) parts.push_back(entry(k));
  return join(parts);
}

Expr apply(Op op, const Expr& operand) {
  const Value& x = operand.value();
  return each(x.shape, [&](std::uint32_t k) {
    if (!is_host_call(op)) return code().unary(op, x.ids[k]);
    return code().real(x.type, ir::info(op).math1(number_of(x.ids[k])));
  });
}

Expr apply(Op op, const Expr& left, const Expr& right) {
  const std::array operands{left, right};
  const Type type = common_type(operands);
  return each(common_shape(operands), [&](std::uint32_t k) {
    const Id a = entry(left, k, type);
    const Id b = entry(right, k, type);
    if (!is_host_call(op)) return code().binary(op, a, b);
    return code().real(type, ir::info(op).math2(number_of(a), number_of(b)));
  });
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  const Type type = common_type(std::array{if_true, if_false});
  return each(common_shape(std::array{condition, if_true, if_false}), [&](std::uint32_t k) {
    return code().select(entry(condition, k, Type::U1), entry(if_true, k, type),
                         entry(if_false, k, type));
  });
}

Expr fma(const Expr& a, const Expr& b, const Expr& c) {
  const std::array operands{a, b, c};
  const Type type = common_type(operands);
  return each(common_shape(operands), [&](std::uint32_t k) {
    return code().fma(entry(a, k, type), entry(b, k, type), entry(c, k, type));
  });
}

Expr multiply_add(const Expr& a, const Expr& b, const Expr& c) {
  return code().signature().fast_math ? fma(a, b, c) : a * b + c;
}

Expr fold(Op op, const Expr& value) {
  Expr result = value[0];
  for (int k = 1; k < value.size(); ++k) result = apply(op, result, value[k]);
  return result;
}

Expr detach(const Expr& value) {
  const Value& x = value.value();
  return each(x.shape, [&](std::uint32_t k) { return code().detach(x.ids[k]); });
}

Expr with_derivative(const Expr& value, const Expr& change) {
  const Value& x = value.value();
  return each(x.shape, [&](std::uint32_t k) {
    return code().tangent(x.ids[k], x.ids[k], entry(change, k, x.type));
  });
}

Expr lesser(const Expr& a, const Expr& b) { return select(a < b, a, b); }
Expr greater(const Expr& a, const Expr& b) { return select(a > b, a, b); }

Expr dot(const Expr& a, const Expr& b) {
  Expr sum = a[0] * b[0];
  for (int k = 1; k < a.size(); ++k) sum = multiply_add(a[k], b[k], sum);
  return sum;
}

Expr cross(const Expr& a, const Expr& b) {
  return vector_of(3, [&](int k) {
    const int p = (k + 1) % 3;
    const int q = (k + 2) % 3;
    return a[p] * b[q] - a[q] * b[p];
  });
}

Expr quotient(const Expr& a, const Expr& b) {
  const Expr is_zero = equal(b, 0);
  return select(is_zero, 0, a / select(is_zero, 1, b));
}

Expr length(const Expr& vector) {
  const Expr squared = dot(vector, vector);
  const Expr is_zero = equal(squared, 0);
  return select(is_zero, 0, sqrt(select(is_zero, 1, squared)));
}

Ref::Ref(Type type, Shape shape, Id local)
    : type_(type), shape_(shape), local_(local), first_(code().integer(Type::I32, 0)) {}

Ref::operator Expr() const {
  if (local_ == ir::kNoId)
    return Value{type_, shape_, code().load(buffer_, indices_, first_, shape_.size())};
  return each(shape_, [&](int k) { return code().get(local_, (*this)[k].first_); });
}

void Ref::operator=(const Expr& value) const {
  const Value stored = each(shape_, [&](int k) { return entry(value, k, type_); }).value();
  if (local_ == ir::kNoId) return code().store(buffer_, indices_, first_, stored.ids);
  for (int k = 0; std::cmp_less(k, shape_.size()); ++k)
    code().set(local_, (*this)[k].first_, stored.ids[k]);
}

Expr Ref::atomic(Op op, const Expr& value) const {
  const Value operand = each(shape_, [&](int k) { return entry(value, k, type_); }).value();
  if (local_ == ir::kNoId)
    return Value{type_, shape_, code().atomic(op, buffer_, indices_, first_, operand.ids)};
  return each(shape_,
              [&](int k) { return code().update(op, local_, (*this)[k].first_, operand.ids[k]); });
}

Ref Ref::operator[](const Expr& k) const {
  Ref part = *this;
  part.shape_ = {};
  part.first_ = (Expr(first_) + k.to(Type::I32)).id();
  return part;
}

Ref var(const Expr& initial) {
  const Ref variable(initial.type(), initial.value().shape,
                     code().local(initial.type(), initial.size()));
  variable = initial;
  return variable;
}

Ref zeroed(Type type, int count) { return {type, Shape::vector(count), code().local(type, count)}; }

Ref unset(Type type, int count) {
  return {type, Shape::vector(count), code().unset_local(type, count)};
}

Ref Array::operator[](const Expr& index) const {
  Ref element(type(), grid_.element, ir::kNoId);
  element.buffer_ = grid_.buffer;
  for (int axis = 0; std::cmp_less(axis, buffer().rank); ++axis) {
    const std::int64_t lowest = buffer().origin.empty() ? 0 : buffer().origin[axis];
    element.indices_.push_back((index[axis] + lowest).id());
  }
  return element;
}

void Array::for_each(const IndexedBody& body) const {
  const int rank = static_cast<int>(buffer().rank);
  parallel_for(rank == 0 ? 1 : vector_of(rank, [&](int axis) { return extent(axis); }), body);
}

Array Array::trusted() const {
  code().signature().buffers[grid_.buffer].trusted = true;
  return *this;
}

Array use(const std::shared_ptr<Field>& field, const std::string& name) {
  return Array(kernel().use_field(field, name));
}

Array shared(Type type, const std::vector<std::int64_t>& shape) {
  return Array(shared_array(kernel(), type, shape, {}));
}

void if_(const Expr& condition, const Body& then, const Body& otherwise) {
  begin_if(kernel(), condition.value());
  then();
  if (otherwise) {
    begin_else(kernel());
    otherwise();
  }
  end_if(kernel());
}

void while_(const std::function<Expr()>& test, const Body& body) {
  begin_while(kernel());
  begin_while_body(kernel(), test().value());
  body();
  end_loop(kernel());
}

void serial_for(const Expr& begin, const Expr& end, const IndexedBody& body) {
  body(begin_range(kernel(), begin.value(), end.value(), Expr(1).value(), {.serial = true}).index);
  end_loop(kernel());
}

void parallel_for(const Expr& count, const IndexedBody& body, std::uint32_t block) {
  std::vector<Value> bounds;
  for (int k = 0; k < count.size(); ++k)
    bounds.insert(bounds.end(), {Expr(0).value(), count[k].value()});
  const Expr index = begin_ndrange(kernel(), bounds, {.block_size = block}).index;
  body(count.size() == 1 ? index[0] : index);
  end_loop(kernel());
}

void check(const Expr& holds, std::string before, const Expr& value, std::string after) {
  code().check(holds.id(), {.texts = {std::move(before), std::move(after)}}, value.value().ids);
}

Expr simt(ir::SimtKind kind, const std::vector<Expr>& operands) {
  std::vector<Value> values;
  values.reserve(operands.size());
  for (const Expr& operand : operands) values.push_back(operand.value());
  return detail::simt(kernel(), kind, values);
}

Expr shuffle(ir::SimtKind kind, const Expr& mask, const Expr& value, const Expr& lane) {
  const auto move = [&](const Expr& word) { return simt(kind, {mask, word, lane.to(Type::I32)}); };
  const Type type = value.type();
  return each(value.value().shape, [&](int k) {
    if (ir::bit_width(type) < 32) return move(value[k].to(Type::F32)).bits(Type::F32).to(type).id();
    if (ir::bit_width(type) == 32) return move(value[k]).bits(type).id();
    const auto half = [&](int shift) {
      const Expr word = move((value[k].bits(Type::U64) >> shift).to(Type::U32));
      return word.to(Type::U32).to(Type::U64) << shift;
    };
    const Expr low = half(0);
    return (low | half(32)).bits(type).id();
  });
}

void set_results(const Expr& values) { code().set_results(values.value().ids); }

void Nest::only_if(const Expr& condition) {
  begin_if(library::kernel(), condition.value());
  ++conditions;
}

void Nest::close(KernelBuilder& kernel) const {
  for (int k = 0; k < conditions; ++k) end_if(kernel);
  end_loop(kernel);
  end_loop(kernel);
}

}  // namespace taichi_like::detail::library
