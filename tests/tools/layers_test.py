#!/usr/bin/env python3
"""scripts/check-layers, on small trees that each break one of its rules."""
import subprocess
import tempfile
import unittest
from pathlib import Path

from simulator import run_tests

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check-layers"


def breaches(files):
    with tempfile.TemporaryDirectory() as root:
        for name, text in files.items():
            path = Path(root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        result = subprocess.run([SCRIPT, root], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (1 if result.stdout else 0, ""), result
    return result.stdout.splitlines()


def including(*headers):
    return "".join(f'#include "{header}"\n' for header in headers)


class Includes(unittest.TestCase):
    HEADERS = dict.fromkeys(["util/h.hpp", "core/h.hpp", "prov/rdm/h.hpp", "prov/rdm/channel.hpp",
                             "prov/shm/h.hpp", "prov/verbs/h.hpp", "softverbs/h.hpp"], "")

    def test_what_each_layer_may_not_include(self):
        verbs = ["infiniband/verbs.h", "rdma/rdma_cma.h"]
        forbidden = {
            "util/": ["core/h.hpp", "rdma/fabric.h", *verbs],
            "core/": ["prov/rdm/h.hpp", "prov/verbs/h.hpp", "softverbs/h.hpp", *verbs],
            "prov/rdm/": ["prov/verbs/h.hpp", "prov/shm/h.hpp", "softverbs/h.hpp", *verbs],
            "prov/shm/": ["prov/rdm/h.hpp", "prov/verbs/h.hpp", "softverbs/h.hpp", *verbs],
            "softverbs/": ["core/h.hpp", "rdma/fi_domain.h"],
            "fabtests/": ["core/h.hpp", *verbs],
            "python/": ["util/h.hpp"],
            "mgmt/": ["prov/verbs/h.hpp"],
            "tools/": ["prov/rdm/h.hpp"],
        }
        files = {f"{folder}a.cpp": including(*names) for folder, names in forbidden.items()}
        self.assertCountEqual(breaches(self.HEADERS | files),
                              [f"{folder}a.cpp: {folder} may not include {name}"
                               for folder, names in forbidden.items() for name in names])

    def test_what_they_may(self):
        self.assertEqual(breaches(self.HEADERS | {
            "util/a.cpp": including("util/h.hpp", "rdma/fi_errno.h"),
            "prov/shm/a.cpp": including("prov/rdm/channel.hpp", "core/h.hpp", "rdma/fabric.h"),
            "prov/verbs/a.cpp": including(*self.HEADERS, "infiniband/verbs.h")}), [])

    def test_other_spellings_of_a_path(self):
        found = breaches(self.HEADERS | {
            "util/a.cpp": '#include "../core/h.hpp"\n#  include <core/h.hpp>\n'})
        self.assertEqual(found, ["util/a.cpp: util/ may not include core/h.hpp"] * 2)

    def test_a_new_provider_folder_needs_a_layer(self):
        self.assertEqual(breaches({"prov/new/a.cpp": ""}),
                         ["prov/new/a.cpp: its folder is not in the table of layers"])

    def test_a_second_user_of_softverbs(self):
        users = dict.fromkeys(["prov/verbs/a.cpp", "prov/verbs/b.cpp"],
                              including("softverbs/h.hpp"))
        self.assertEqual(breaches(self.HEADERS | users), [
            f"only one file of prov/verbs/ may include softverbs/: {', '.join(users)}"])

    def test_cycles_through_source_files(self):
        found = breaches({"core/a.hpp": including("core/b.hpp"), "core/b.hpp": "",
                          "core/b.cpp": including("core/b.hpp", "core/c.hpp"),
                          "core/c.hpp": including("core/a.hpp"),
                          "util/a.hpp": including("b.hpp"), "util/b.hpp": including("a.hpp")})
        self.assertEqual(found, ["includes form a cycle: core/a -> core/b -> core/c -> core/a",
                                 "includes form a cycle: util/a -> util/b -> util/a"])


class Classes(unittest.TestCase):
    TWO_FILES = {"core/a.cpp": "namespace n::m { void A::f() {} }",
                 "core/b.cpp": "namespace n { namespace m { A::A() : x_{1} {} } }"}

    def test_a_third_file(self):
        for text in ["namespace n::m { [[gnu::noinline, gnu::cold]] Status A::g(int x) { } }",
                     "namespace n::m { template <class T>\nstd::function<void()>\nA::g() {} }",
                     "namespace n::m { char c = '{'; int i = 1'000; // {\n A::~A() = default; }",
                     "namespace n { bool m::A::operator<(const A&) const { return true; } }"]:
            with self.subTest(text):
                self.assertEqual(breaches(self.TWO_FILES | {"core/c.cpp": text}), [
                    "n::m::A has methods in 3 files: core/a.cpp, core/b.cpp, core/c.cpp"])

    def test_what_is_no_third_file(self):
        self.assertEqual(breaches(self.TWO_FILES | {
            "core/a.hpp": "namespace n::m { class A {}; inline void A::h() {} }",
            "core/namesake.cpp": "namespace n::other { void A::g() {} }",
            "core/calls.cpp": "namespace n::m { auto x = A::g({}); void f() { if (A::g()) {} } }",
            "core/result.cpp": "namespace n::m { A::Kind B::g() {} A::Kind h(A::Kind k) {} }"}), [])


if __name__ == "__main__":
    run_tests()
