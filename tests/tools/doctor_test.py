#!/usr/bin/env python3
"""`weft doctor` on the software and the kernel: each diagnosis is caused."""
import ctypes
import errno
import os
import platform
import re
import resource
import shutil
import struct

from simulator import run_tests, weft
from support import PLUGIN, STAND_IN_GPU, Case

SYSTEM_CALLS = {"x86_64": {"userfaultfd": 323, "process_vm_readv": 310},
                "aarch64": {"userfaultfd": 282, "process_vm_readv": 270}}[platform.machine()]


def forbid(name):
    """A seccomp filter, as a container has."""
    load, equal, answer, refuse, allow = 0x20, 0x15, 0x06, 0x50000 | errno.EPERM, 0x7fff0000
    steps = [(load, 0, 0, 0), (equal, 0, 1, SYSTEM_CALLS[name]), (answer, 0, 0, refuse),
             (answer, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    set_seccomp, with_filter = 22, 2
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    assert ctypes.CDLL(None).prctl(set_seccomp, with_filter, program) == 0


class Healthy(Case):
    def test_soft0_alone_is_a_note(self):
        found = self.doctor(0, PATH=os.environ["PATH"])
        self.expect(found, "ok", "libfabric", r"version \d+\.\d+, /.*/libfabric.so.1")
        self.expect(found, "ok", "plug-in", re.escape(str(PLUGIN)))
        self.expect(found, "ok", "settings", "the defaults")
        self.expect(found, "note", "device", "only soft0.*rdma link add")
        self.expect(found, "ok", "mpi", r"Open MPI \d")
        self.expect(found, "ok", "transfer", "soft0 at 127.0.0.1 carried")

    def test_text_is_plain_and_keeps_the_users_words_inert(self):
        text = self.weft(0, "doctor", FI_WEFT_LOCK="\x1b[2J\udcff", PATH=self.folder).stdout
        self.assertRegex(text, r"warning settings +FI_WEFT_LOCK=' \[2J\ufffd' is not.*\n +Correct")
        self.assertNotIn("\x1b", text)
        self.assertIn("A job can run", text)


class Software(Case):
    def test_libfabric_does_not_load(self):
        folder = self.library("libfabric.so.1", "extern int absent; int *use = &absent;")
        self.expect(self.doctor(1, LD_LIBRARY_PATH=folder), "problem", "libfabric",
                    "undefined symbol: absent")

    def test_libfabric_is_too_old(self):
        folder = self.library("libfabric.so.1", "int fi_version(void) { return 1 << 16 | 9; }")
        self.expect(self.doctor(1, LD_LIBRARY_PATH=folder), "problem", "libfabric",
                    f"too old: version 1.9, {folder}")

    def test_no_plugin(self):
        copy = shutil.copy(weft(), self.folder)
        found = self.doctor(1, program=copy, FI_PROVIDER_PATH="/no/where",
                            LD_LIBRARY_PATH=weft().parents[1] / "mgmt")
        self.expect(found, "problem", "plug-in", "is in none of /no/where, .*FI_PROVIDER_PATH")

    def test_broken_plugins(self):
        for source, check, cause in [
                ("extern int CXXABI_9; int *use = &CXXABI_9;", "plug-in",
                 "undefined symbol: CXXABI_9.*static_libstdcxx"),
                ("int other;", "plug-in", "undefined symbol: fi_prov_ini"),
                ("void *fi_prov_ini(void) { return 0; }", "plug-in", "did not register"),
                ("void fi_prov_ini(void) { __builtin_abort(); }", "libfabric", "failed: Aborted")]:
            with self.subTest(source):
                folder = self.library("libweft-fi.so", source)
                self.expect(self.doctor(1, FI_PROVIDER_PATH=folder), "problem", check, cause)

    def test_settings(self):
        found = self.doctor(0, FI_WEFT_CREDIT=64, FI_WEFT_eager_size=512, FI_WEFT_TURBO_MODE=1,
                            FI_WEFT_LINGER="soon", FI_VERBS_IFACE="ib0")
        for pattern in ["CREDIT is not a setting.*mean FI_WEFT_CREDITS", "mean FI_WEFT_EAGER_SIZE",
                        "TURBO_MODE is not a setting.*man fi_weft", "LINGER='soon' is not a"]:
            self.expect(found, "warning", "settings", pattern)
        self.expect(found, "note", "settings", "does not read FI_VERBS_IFACE")
        self.expect(found, "note", "mpi", "no mpirun")

    def test_no_device(self):
        found = self.doctor(1, FI_WEFT_DEVICE="mlx5_9")
        self.expect(found, "warning", "settings", "names 'mlx5_9'")
        self.expect(found, "problem", "device", "offers no device")

    def test_no_interface(self):
        self.expect(self.doctor(1, under=["unshare", "--net"]), "problem", "device", "lo up")

    def test_slow_paths_are_named(self):
        found = self.doctor(0, SOFTVERBS_PROFILE="bnxt_re")
        for path in ("no memory windows", "without inline data.*upgrade rdma-core",
                     "cannot share receive buffers"):
            self.expect(found, "note", "slow path", path)
        self.expect(found, "ok", "transfer", "RMA .* on RDM and MSG")
        self.assertNotIn("slow path", [finding["check"] for finding in self.doctor(0)])

    def test_the_choice_of_ports_has_its_reasons(self):
        found = self.doctor(0, SOFTVERBS_NICS="127.1.0.1/24:4,127.2.0.1/24:100:999,"
                                              "127.3.0.1/24:100,127.4.0.1/24:50")
        for reason in ("soft3 is offered first", r"soft4 at 127.4.0.1 \(50 Gb/s\) shares",
                       "soft2 .*NUMA node 999.* failover, as it is farther", "soft1 .* slow"):
            self.expect(found, "ok", "ports", reason)
        self.assertNotIn("ports", [finding["check"] for finding in self.doctor(0)])

    def test_bad_soft_nics_are_explained(self):
        for nics in ("127.1.0.1", "127.1.0.1/24:3", "192.0.2.1/24:8", "127.1.0.1/24:8:x",
                     "127.1.0.1/24:8,127.1.0.1/24:8"):
            self.assertIn("SOFTVERBS_NICS takes", str(self.doctor(1, SOFTVERBS_NICS=nics)), nics)

    def test_failed_transfer(self):
        self.expect(self.doctor(1, SOFTVERBS_FAULTS="memlock=65536"), "problem", "transfer",
                    "soft0 at 127.0.0.1 failed on RDM endpoints: .*cannot register.*ulimit -l")


class Mpi(Case):
    def test_open_mpi_without_libfabric(self):
        self.script("mpirun", "")
        self.script("ompi_info", "echo ompi:version:full:4.0.1; echo mca:mtl:psm2:version:1")
        self.expect(self.doctor(1), "problem", "mpi", "Open MPI 4.0.1.*--with-ofi")

    def test_the_mpis_own_libfabric_is_too_old(self):
        folder = self.library("libfabric.so.1", "int fi_version(void) { return 1 << 16 | 9; }",
                              "-Wl,-soname,libfabric.so.1")
        (self.folder / "mpiexec").symlink_to(self.script("mpiexec.hydra", ""))
        self.succeed("cc", "-xc", "-", "-xnone", f"-L{folder}", "-l:libfabric.so.1",
                     f"-Wl,-rpath,{folder}", "-o", self.folder / "mpichversion",
                     input='int puts(const char*), fi_version(void);\n'
                           'int main() { puts("MPICH Device: ch4:ofi"); return !fi_version(); }')
        found = self.doctor(1)
        self.expect(found, "ok", "libfabric", "version")
        self.expect(found, "problem", "mpi", f"with its {folder}/libfabric.so.1: .* too old")

    def test_mpich(self):
        (self.folder / "mpiexec").symlink_to(self.script("own/mpiexec.hydra", ""))
        self.expect(self.doctor(0), "note", "mpi", "does not know")
        for device, status, level in [("ch4:ucx", 1, "problem"), ("ch4:ucx ofi", 0, "ok")]:
            self.script("own/mpichversion", f"echo 'MPICH Version: 4.0\nMPICH Device:\t{device}'")
            self.expect(self.doctor(status), level, "mpi", rf"MPICH 4.0 \({device}\)")


class Gpu(Case):
    def test_a_direct_path(self):
        self.expect(self.doctor(0, **STAND_IN_GPU), "ok", "gpu", "soft0 carried .* directly")

    def test_why_memory_is_copied(self):
        for variables, cause in [({"SOFTVERBS_PROFILE": "minimal"}, "it takes no dmabufs"),
                                 ({"SOFTVERBS_PROFILE": "iwarp"}, "it is an iWARP device"),
                                 ({"FI_HMEM_DISABLE_P2P": 1}, "FI_HMEM_DISABLE_P2P is set"),
                                 ({"STAND_IN_GPU": "no_dmabuf"}, "the GPU exports no dmabuf")]:
            with self.subTest(variables):
                found = self.doctor(0, **STAND_IN_GPU, **variables)
                self.expect(found, "note", "gpu", f"^soft0 .*{cause}.*$")
                self.expect(found, "ok", "gpu", "through the host's memory")

    def test_a_driver_without_a_gpu(self):
        folder = self.library("libcuda.so.1", "int cuInit(int flags) { return 100; }")
        self.expect(self.doctor(0, LD_LIBRARY_PATH=folder), "note", "gpu", "no GPU to use: cuInit")

    def test_a_gpu_that_fails(self):
        folder = self.library("libcuda.so.1", "int cuInit(int flags) { return 0; }")
        self.expect(self.doctor(0, LD_LIBRARY_PATH=folder), "warning", "gpu", "cannot carry")


class Kernel(Case):
    def test_a_container(self):
        def confine():
            forbid("userfaultfd")
            forbid("process_vm_readv")
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536))
        found = self.doctor(0, before=confine)
        self.expect(found, "warning", "userfaultfd", "not permitted.*seccomp")
        self.expect(found, "warning", "copy", "not permitted.*ptrace_scope")
        self.expect(found, "ok", "memlock", "64 KiB, and soft0 locks none")
        self.expect(found, "ok", "transfer", "soft0")


if __name__ == "__main__":
    run_tests()
