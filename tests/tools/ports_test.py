#!/usr/bin/env python3
"""`weft doctor` on devices, which are made up in this mount namespace's /sys/class and /dev."""
import resource
from pathlib import Path

from simulator import FatTree, Subnet, run_tests
from support import OWN_ADDRESS, Case

GID = "fe80:0000:0000:0000:0002:c903:0000:0001"
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set", "-all"]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


class Devices(Case):
    def setUp(self):
        super().setUp()
        self.hide("/sys/class")
        null = self.folder / "null"
        null.touch()
        self.mount("--bind", "/dev/null", null)
        self.hide("/dev")
        Path("/dev/null").touch()
        self.mount("--bind", null, "/dev/null")

    def hide(self, folder):
        self.mount("-t", "tmpfs", "none", folder)

    def add_device(self, name, state="4: ACTIVE", physical="5: LinkUp", layer="InfiniBand",
                   interface=None, mode=0o666):
        device = Path("/sys/class/infiniband") / name
        for file, text in {"state": state, "phys_state": physical, "link_layer": layer,
                           "rate": "200 Gb/sec (4X HDR)", "gids/0": GID}.items():
            write(device / "ports/1" / file, text)
        if interface and layer == "Ethernet":
            write(device / "ports/1/gid_attrs/ndevs/0", interface)
        elif interface:
            write(device / "device/net" / interface / "dev_port", 0)
        if mode is not None:
            write(Path(f"/sys/class/infiniband_verbs/uverbs_{name}/ibdev"), name)
            write(node := Path(f"/dev/infiniband/uverbs_{name}"), "")
            node.chmod(mode)

    def test_each_obstacle(self):
        write(Path("/dev/infiniband/rdma_cm"), "")
        cases = [
            (dict(state="1: DOWN", physical="2: Polling"), r"DOWN \(Polling\).*the cable"),
            (dict(state="1: DOWN", layer="Ethernet"), "DOWN.*ip link set"),
            (dict(state="2: INIT"), "INIT.*subnet manager"),
            (dict(mode=None), "uverbs.* is missing.*modprobe ib_uverbs"),
            (dict(mode=0), "Permission denied.*udev"),
            (dict(), "no network interface.*ib_ipoib"),
            (dict(interface="far"), "far is down, or has no IP address"),
            (dict(interface="far", layer="Ethernet"), "far is down, or has no IP address"),
            (dict(interface="near"), "ibverbs-providers")]
        for number, (properties, _) in enumerate(cases):
            self.add_device(f"nic{number}", **properties)
        found = self.doctor(1, under=WITHOUT_PRIVILEGE, before=lambda: resource.setrlimit(
            resource.RLIMIT_MEMLOCK, (65536, 65536)))
        for number, (_, cause) in enumerate(cases):
            self.expect(found, "problem", "device", f"nic{number} port 1 .*{cause}")
        self.expect(found, "warning", "memlock", "64 KiB.*limits.conf")
        self.expect(found, "note", "subnet", "not checked")

    def test_no_connection_manager(self):
        self.add_device("nic0", interface="near")
        self.expect(self.doctor(1), "problem", "device", "rdma_cm is missing.*modprobe rdma_ucm")

    def test_a_port_in_use_and_one_left_out(self):
        """soft0 is the only device that weft can offer here, so the port takes its name."""
        self.add_device("soft0", interface="near")
        self.add_device("nic0", state="1: DOWN")
        found = self.doctor(0, "--no-subnet", FI_WEFT_DEVICE="soft0")
        self.expect(found, "ok", "device", r"soft0 port 1: ACTIVE, InfiniBand, 200 Gb/sec .*, "
                                           rf"MTU \d+, GID {GID}, address {OWN_ADDRESS}")
        self.assertNotIn("subnet", [finding["check"] for finding in found])

    def test_subnet(self):
        self.add_device("ibsim0")
        tree = FatTree(4)
        tree.set_rate("leaf01", 3, "1xSDR")
        with Subnet(tree.text()) as subnet:
            found = self.doctor(1, under=["ibsim-run"], PATH="/usr/bin",
                                IBSIM_SOCKNAME=subnet.environment["IBSIM_SOCKNAME"])
        self.expect(found, "warning", "subnet", "no-manager: ")
        self.expect(found, "warning", "subnet", "weft topo check -C ibsim0 -P 1")


if __name__ == "__main__":
    run_tests()
