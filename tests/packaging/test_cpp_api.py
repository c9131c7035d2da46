"""C++ programs keep compiling in every later release, so no public declaration may go or change.

After adding some, run this file to write cpp_api.txt again. A line of it may change in two ways
only: it gains parameters with defaults at its end, or a name from `detail` in it is replaced.
Any other change needs its upgrade step in CHANGELOG.md.
"""

import re
import subprocess
from pathlib import Path

import pytest
from cxxheaderparser.simple import parse_string

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("cpp_api.txt")
PROGRAM = Path(__file__).with_name("deduced_types.cpp")


def run_compiler(*arguments):
    command = ["g++", "-std=c++20", f"-I{ROOT}", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def preprocessed_headers():
    """What taichi_like.h declares, with macros expanded and without the standard library."""
    text = run_compiler("-E", "-xc++", ROOT / "taichi_like" / "taichi_like.h")
    parts = re.split(r'^# \d+ "(.*)".*\n', text, flags=re.MULTILINE)
    ours = tuple(f"{ROOT / folder}/" for folder in ["taichi_like", "runtime"])
    return "".join(
        part for file, part in zip(parts[1::2], parts[2::2], strict=True) if file.startswith(ours)
    )


def spelt(node, names):
    """A type or a value, without our namespaces and with `names` replaced."""
    # The parser drops the `::` from a requires clause.
    text = re.sub(r"\b(taichi_like|detail|api)(::| )", "", node.format())
    return re.sub(r"(?<!::)\b\w+", lambda word: names.get(word[0], word[0]), text)


def with_default(text, default, names):
    return text if default is None else f"{text} = {spelt(default, names)}"


def template_head(template, names, letter):
    """The head's text, and `names` with a numbered letter for each of its parameters."""
    if template is None:
        return "", names
    names = names | {p.name: f"{letter}{k}" for k, p in enumerate(template.params, 1)}
    parts = []
    for p in template.params:
        kind = spelt(p.type, names) if hasattr(p, "type") else "class"
        parts.append(
            with_default(f"{kind}{'...' * p.param_pack} {names[p.name]}", p.default, names)
        )
    head = f" template<{', '.join(parts)}>"
    if template.raw_requires_pre:
        head += f" requires {spelt(template.raw_requires_pre, names)}"
    return head, names


def parameter_list(parameters, names):
    parts = [
        with_default(spelt(p.type, names) + "..." * p.param_pack, p.default, names)
        for p in parameters
    ]
    # The caller's line, which no program passes.
    return ", ".join(part for part in parts if not part.startswith("Where = "))


def function_line(function, names):
    head, names = template_head(function.template, names, "F")
    line = f"{function.name.format()}({parameter_list(function.parameters, names)})"
    for flag in ["const", "static", "explicit", "constexpr", "deleted", "noexcept"]:
        line += f" {flag}" * bool(getattr(function, flag, False))
    if getattr(function, "ref_qualifier", None):
        line += f" {function.ref_qualifier}"
    if function.return_type:
        line += f" -> {spelt(function.return_type, names)}"
    if function.raw_requires:
        head += f" requires {spelt(function.raw_requires, names)}"
    return line + head


def name_of(typename):
    return typename.segments[-1].name


def is_public(declaration):
    return getattr(declaration, "access", None) in (None, "public", "protected")


def scope_lines(scope, names, hidden):
    """What namespaces and classes can both hold."""
    assert not scope.typedefs, "write `using`"
    for alias in filter(is_public, scope.using_alias):
        head, inner = template_head(alias.template, names, "F")
        yield f"{alias.alias} = {spelt(alias.type, inner)}{head}"
    for using in filter(is_public, scope.using):
        yield f"{name_of(using.typename)} from {spelt(using.typename, names)}"
    for enum in filter(is_public, scope.enums):
        yield f"{name_of(enum.typename)} {enum.typename.classkey}"
        for k, entry in enumerate(enum.values):
            yield with_default(f"{name_of(enum.typename)}::{entry.name} #{k}", entry.value, names)
    for inner in scope.classes:
        if is_public(inner.class_decl):
            yield from class_lines(inner, names, hidden)


def member_lines(scope, names, hidden):
    """A class's members, with those that it inherits from `hidden`, the classes of `detail`."""
    for alias in scope.using_alias:
        if not is_public(alias):
            names = names | {alias.alias: spelt(alias.type, names)}
    yield from scope_lines(scope, names, hidden)
    friends = [friend.fn for friend in scope.friends if friend.fn]
    for method in [*filter(is_public, scope.methods), *friends]:
        yield function_line(method, names)
    # Braces and structured bindings depend on the order.
    for k, field in enumerate(filter(is_public, scope.fields)):
        place = "static" if field.static else f"#{k}"
        yield with_default(f"{field.name} {place} {spelt(field.type, names)}", field.value, names)
    for base in filter(is_public, scope.class_decl.bases):
        last = base.typename.segments[-1]
        if last.name not in hidden:
            yield f"(base) {spelt(base.typename, names)}"
            continue
        template = hidden[last.name].class_decl.template
        pairs = zip(template.params, last.specialization.args, strict=True) if template else []
        given = {parameter.name: spelt(argument, names) for parameter, argument in pairs}
        yield from member_lines(hidden[last.name], given, hidden)


def class_lines(scope, names, hidden):
    declaration = scope.class_decl
    head, names = template_head(declaration.template, names, "C")
    last = declaration.typename.segments[-1]
    yield f"{spelt(last, names)}{' final' * declaration.final}{head}"
    for line in member_lines(scope, names, hidden):
        yield f"{last.name}::{line}"


def classes_under(namespace):
    found = {name_of(scope.class_decl.typename): scope for scope in namespace.classes}
    for inner in namespace.namespaces.values():
        found |= classes_under(inner)
    return found


def namespace_lines(namespace, hidden):
    assert not namespace.concepts, "list this kind of name here too"
    for variable in namespace.variables:
        yield with_default(
            f"{name_of(variable.name)} {spelt(variable.type, {})}", variable.value, {}
        )
    yield from scope_lines(namespace, {}, hidden)
    for function in namespace.functions:
        yield function_line(function, {})
    for declaration in namespace.forward_decls:  # which may hold a template's defaults
        head, _ = template_head(declaration.template, {}, "C")
        if " = " in head:
            yield name_of(declaration.typename) + head
    for guide in namespace.deduction_guides:
        yield f"{guide.name.format()} has a deduction guide"
    for name, inner in namespace.namespaces.items():
        if name != "detail":
            yield from (f"{name}::{line}" for line in namespace_lines(inner, hidden))


def public_api(headers):
    """A line for each public declaration, whatever its layout and the names of its parameters."""
    ours = parse_string(headers).namespace.namespaces["taichi_like"]
    return set(namespace_lines(ours, classes_under(ours.namespaces["detail"])))


def pinned_api():
    return set(PINNED.read_text().splitlines())


@pytest.fixture(scope="module")
def headers():
    return preprocessed_headers()


def test_no_public_declaration_has_gone_or_changed(headers):
    now = public_api(headers)
    assert sorted(pinned_api() - now) == []
    assert sorted(now - pinned_api()) == [], f"pin what is new: python {__file__}"


def test_deduced_types_stay_as_they_are():
    run_compiler("-fsyntax-only", PROGRAM)
    deduced = {re.match(r"[\w:]+", line)[0] for line in pinned_api() if "-> auto" in line}
    named = set(re.findall(r"\w+", PROGRAM.read_text())) | {"operator"}
    assert [name for name in deduced if name.split("::")[-1] not in named] == []


SAMPLE = """
namespace taichi_like {
namespace detail { template <class U> struct Base { U get(int index) const; }; }
enum class Mode { kOne, kTwo };
template <class T> class Box : public detail::Base<T> {
 public:
  void put(const T& value, int times = 1);
 private:
  int hidden_;
};
}
"""


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("kOne, ", "", True),
        ("get(", "take(", True),
        (" = 1", "", True),
        ("const T& value", "T& value", True),
        (" public:", "", True),
        ("T", "Element", False),
        ("times", "count", False),
        ("T& value, int", "T &value,\nint", False),
        ("Base", "Parent", False),
        ("hidden_", "other_", False),
    ],
)
def test_only_a_change_that_programs_can_see_is_noticed(old, new, breaks):
    changed = re.sub(rf"(?<!k){re.escape(old)}", new, SAMPLE)
    assert changed != SAMPLE
    assert bool(public_api(SAMPLE) - public_api(changed)) == breaks


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(public_api(preprocessed_headers()))))
