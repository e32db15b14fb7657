"""Fills fuzz/corpus with first inputs, made from the captures in tests/data."""

import gzip
import hashlib
import re
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

FUZZ = Path(__file__).resolve().parent
DATA = FUZZ.parent / "tests" / "data"
LINK_HEADER_BY_TYPE = {1: 14, 113: 16, 276: 20}
UTF16_TEXT = re.compile(rb"(?:[\t\n\r -~]\0){16,}")


def frames(pcap: bytes) -> Iterator[bytes]:
    at = 24
    while at + 16 <= len(pcap):
        (length,) = struct.unpack_from("<I", pcap, at + 8)
        at += 16 + length
        yield pcap[at - length : at]


def payloads(pcap: bytes) -> Iterator[tuple[bool, bytes]]:
    """The TCP payloads of an IPv4 capture, and whether the server sent each."""
    link, server = LINK_HEADER_BY_TYPE[struct.unpack_from("<I", pcap, 20)[0]], None
    for ip in (frame[link:] for frame in frames(pcap)):
        tcp = ip[(ip[0] & 15) * 4 :]
        server = server or tcp[2:4]
        if payload := tcp[(tcp[12] >> 4) * 4 :]:
            yield tcp[:2] == server, payload


def steps(segments: list[tuple[bool, bytes]], operation: int) -> bytes:
    """The input of the tracker's target, which fuzz/src/tracker.rs describes."""
    out = b""
    for to_client, packet in segments:
        body = packet[:1] + packet[8:] if operation else packet
        out += struct.pack("<BH", operation << 1 | to_client, len(body)) + body
    return out[:4096]


def pcapng(pcap: bytes) -> bytes:
    def block(kind: int, body: bytes) -> bytes:
        body += bytes(-len(body) % 4)
        length = struct.pack("<I", len(body) + 12)
        return struct.pack("<I", kind) + length + body + length

    out = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
    out += block(1, pcap[20:24] + struct.pack("<IHHI", 0, 9, 1, 6) + bytes(4))
    for at, frame in enumerate(frames(pcap)):
        out += block(6, struct.pack("<5I", 0, 0, at, len(frame), len(frame)) + frame)
    return out


def sections(capture: bytes) -> bytes:
    """The input of the reader's target, which fuzz/src/reader.rs describes."""
    out, at = b"", 12
    while at + 20 <= len(capture):
        (length,) = struct.unpack_from("<I", capture, at + 8)
        at += 20 + length
        plain = subprocess.check_output(["zstd", "-d"], input=capture[at - length : at])
        out += struct.pack("<H", min(len(plain), 0x7FFF)) + plain[:0x7FFF]
    return out


def save(target: str, seed: bytes) -> None:
    folder = FUZZ / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def main() -> None:
    for path in sorted(DATA.rglob("*.hop")):
        save("reader", sections(path.read_bytes()))
    for path in sorted((DATA / "traces").iterdir()):
        save(path.stem, path.read_bytes())
    for path in sorted(DATA.rglob("*.pcap")):
        pcap = path.read_bytes()
        save("import", pcap[:8192])
        save("import", pcapng(pcap[:4096]))
        save("import", gzip.compress(pcap[:2048], mtime=0))
        segments = list(payloads(pcap))
        for operation in 0, 1:
            save("tracker", b"\0" + steps(segments[:24], operation))
        for operation in 1, 3:
            save("tracker", b"\3" + steps(segments[-12:], operation))
        # A loop's messages differ in their values only, so one of each size will do.
        for payload in {(p[0], len(p)): p for _, p in segments}.values():
            save("tds", payload[:4] + bytes(4) + payload[8:4096])
            for text in UTF16_TEXT.findall(payload):
                save("sql", text[:2048:2])


if __name__ == "__main__":
    main()
