import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import machine
from truestack.symbols.demangle import demangle, tidy, without_signature

RUST = """
pub struct Stack<T>(Vec<T>);
impl<T> Drop for Stack<T> { #[inline(never)] fn drop(&mut self) { println!("{}", self.0.len()) } }
fn main() { let call = |size| Stack(vec![0u8; size]); call(3); }
"""


def cxxfilt(symbols, *flags):
    command = [machine.program("c++filt"), *flags]
    return subprocess.check_output(command, input="\n".join(symbols), text=True).splitlines()


def test_the_cxx_library_reads_as_cxxfilt_without_parameters():
    library = subprocess.check_output([machine.program("g++"), "-print-file-name=libstdc++.so"])
    listing = subprocess.check_output([machine.program("nm"), "-D", library.strip()], text=True)
    symbols = re.findall(r" [TW] (_Z(?!T|GT)\w+)", listing)

    def outline(name):
        """The two demanglers space and abbreviate template arguments differently."""
        name = name.replace(" >", ">").replace(" <", "<").replace("basic_", "")
        for _ in range(9):
            name = re.sub(r"<[^<>]*>", "", name)
        return name

    assert len(symbols) > 3000
    expected = map(outline, cxxfilt(symbols, "--no-params"))
    assert [outline(demangle(symbol)) for symbol in symbols] == list(expected)


@pytest.mark.parametrize(
    ("signature", "name"),
    [
        ("(anonymous namespace)::run(int) const &", "(anonymous namespace)::run"),
        ("std::map<int, int> a::make<int, void (*)(int)>(int)", "a::make<int, void (*)(int)>"),
        ("void (*pick<int>(int))(char)", "pick<int>"),
        ("A::operator()(int)", "A::operator()"),
        ("bool operator><int>(A<int>)", "operator><int>"),
        ("A& operator<<<int>(A&, int)", "operator<<<int>"),
        ("A::operator unsigned int() const", "A::operator unsigned int"),
        ("A::operator std::pair<int, int>()", "A::operator std::pair<int, int>"),
        ("operator new[](unsigned long)", "operator new[]"),
        (
            "auto A::f() const::$_0::operator()<int>(int) const",
            "A::f() const::$_0::operator()<int>",
        ),
        ("decltype(a > b) pick<(1 > 2)>(int)", "pick<(1 > 2)>"),
        ("non-virtual thunk to A::f(int)", "non-virtual thunk to A::f"),
    ],
)
def test_signatures_are_dropped(signature, name):
    assert without_signature(signature) == name


def test_rust_names_have_no_hash(tmp_path):
    (tmp_path / "app.rs").write_text(RUST)
    for scheme, name in [
        ([], "<app::Stack<T> as core::ops::drop::Drop>::drop"),
        (["-Csymbol-mangling-version=v0"], "<app::Stack<u8> as core::ops::drop::Drop>::drop"),
    ]:
        subprocess.run([machine.program("rustc"), *scheme, "app.rs"], cwd=tmp_path, check=True)
        symbols = re.findall(r" [tT] (_[ZR]\S+)", subprocess.getoutput(f"nm {tmp_path}/app"))
        names = set(map(demangle, symbols))
        assert names & {name, name.replace("<T>", "<u8>")}
        assert not any(re.search(r"^_[ZR]|\$|::h[0-9a-f]{16}", each) for each in names)


def test_legacy_rust_that_perf_half_demangled():
    name = "_$LT$a..B$u20$as$u20$c..D$GT$::run::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef"
    assert tidy(name) == "<a::B as c::D>::run::{{closure}}"


@given(st.sampled_from(["_Z", "_ZN", "_R", ""]), st.text("NE1234ab$._<>() \0é", max_size=30))
def test_any_symbol_gets_a_name(prefix, rest):
    assert bool(tidy(prefix + rest)) == bool(prefix + rest)
