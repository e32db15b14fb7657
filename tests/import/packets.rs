//! Rewrites a packet file the ways that capture tools and networks do.

use std::path::Path;

const ETHERNET_HEADER: usize = 14;
pub const ETHERNET: u32 = 1;

#[derive(Clone)]
pub struct Packet {
    /// Nanoseconds since the Unix epoch.
    pub at: u64,
    pub data: Vec<u8>,
    /// Bytes that were on the wire and are not in `data`.
    pub cut: usize,
}

/// For frames of Ethernet and IPv4.
impl Packet {
    fn tcp_at(&self) -> usize {
        ETHERNET_HEADER + usize::from(self.data[ETHERNET_HEADER] & 0x0f) * 4
    }

    pub fn ip(&self) -> &[u8] {
        &self.data[ETHERNET_HEADER..]
    }

    pub fn tcp(&self) -> &[u8] {
        &self.data[self.tcp_at()..]
    }

    pub fn tcp_mut(&mut self) -> &mut [u8] {
        let at = self.tcp_at();
        &mut self.data[at..]
    }

    pub fn payload(&self) -> &[u8] {
        &self.tcp()[usize::from(self.tcp()[12] >> 4) * 4..]
    }

    pub fn is_to_server(&self) -> bool {
        self.tcp()[2..4] == 14330u16.to_be_bytes()
    }

    /// The same segment in IPv6, behind a hop-by-hop header, with no link header.
    pub fn as_ipv6(&self) -> Vec<u8> {
        let address = |v4: &[u8]| [&[0xfd; 12][..], v4].concat();
        let length = (self.tcp().len() as u16 + 8).to_be_bytes();
        let fixed = [0x60, 0, 0, 0, length[0], length[1], 0, 64];
        let (from, to) = (address(&self.ip()[12..16]), address(&self.ip()[16..20]));
        [&fixed[..], &from, &to, &[6, 0, 1, 4, 0, 0, 0, 0], self.tcp()].concat()
    }
}

#[derive(Clone)]
pub struct Packets {
    pub link: u32,
    pub list: Vec<Packet>,
}

impl Packets {
    /// Reads a little-endian pcap file in microseconds.
    pub fn read(path: &Path) -> Self {
        let file = std::fs::read(path).unwrap();
        let word = |at: usize| u32::from_le_bytes(file[at..at + 4].try_into().unwrap()) as usize;
        let (mut list, mut at) = (Vec::new(), 24);
        while at < file.len() {
            let (time, len) = (word(at) * 1_000_000_000 + word(at + 4) * 1000, word(at + 8));
            list.push(Packet { at: time as u64, data: file[at + 16..][..len].to_vec(), cut: 0 });
            at += 16 + len;
        }
        Self { link: word(20) as u32, list }
    }

    pub fn map(&self, link: u32, frame: impl Fn(&Packet) -> Vec<u8>) -> Self {
        let list = self.list.iter().map(|p| Packet { data: frame(p), ..*p }).collect();
        Self { link, list }
    }

    pub fn filter(&self, keep: impl Fn(&Packet) -> bool) -> Self {
        self.with(self.list.iter().filter(|packet| keep(packet)).cloned())
    }

    pub fn with(&self, list: impl IntoIterator<Item = Packet>) -> Self {
        Self { link: self.link, list: list.into_iter().collect() }
    }

    pub fn cut_to(&self, snap: usize) -> Self {
        self.with(self.list.iter().map(|packet| {
            let kept = packet.data.len().min(snap);
            let cut = packet.cut + packet.data.len() - kept;
            Packet { at: packet.at, data: packet.data[..kept].to_vec(), cut }
        }))
    }

    /// Each packet once per layer, a microsecond apart.
    pub fn logged_at(&self, layers: u64) -> Self {
        let copies = |p: &Packet| {
            (0..layers).map(|i| Packet { at: p.at + i * 1000, ..p.clone() }).collect::<Vec<_>>()
        };
        self.with(self.list.iter().flat_map(copies))
    }

    pub fn pcap(&self) -> Vec<u8> {
        self.pcap_as(false, false)
    }

    pub fn pcap_as(&self, big_endian: bool, nanoseconds: bool) -> Vec<u8> {
        let mut file = Out { bytes: Vec::new(), big_endian };
        file.words(&[if nanoseconds { 0xa1b2_3c4d } else { 0xa1b2_c3d4 }]);
        file.halves(&[2, 4]);
        file.words(&[0, 0, 262_144, self.link]);
        for Packet { at, data, cut } in &self.list {
            let fraction = at % 1_000_000_000 / if nanoseconds { 1 } else { 1000 };
            let (kept, wire) = (data.len() as u32, (data.len() + cut) as u32);
            file.words(&[(at / 1_000_000_000) as u32, fraction as u32, kept, wire]);
            file.bytes.extend(data);
        }
        file.bytes
    }

    /// One section, with times in `if_tsresol` units from `offset` seconds.
    pub fn pcapng(&self, big_endian: bool, resolution: u8, offset: u64) -> Vec<u8> {
        let mut file = Out { bytes: Vec::new(), big_endian };
        file.block(0x0a0d_0d0a, |block| {
            block.words(&[0x1a2b_3c4d]);
            block.halves(&[1, 0]);
            block.words(&[u32::MAX, u32::MAX]);
        });
        file.block(1, |block| {
            block.halves(&[self.link as u16, 0, 0, 0, 9, 1]);
            block.bytes.extend([resolution, 0, 0, 0]);
            block.halves(&[14, 8]);
            block.bytes.extend(if big_endian {
                offset.to_be_bytes()
            } else {
                offset.to_le_bytes()
            });
            block.words(&[0]);
        });
        file.block(0x0bad_f00d, |block| block.words(&[1, 2, 3]));
        let base: u128 = if resolution < 0x80 { 10 } else { 2 };
        for Packet { at, data, cut } in &self.list {
            let nanos = u128::from(at - offset * 1_000_000_000);
            let ticks = (nanos * base.pow(u32::from(resolution & 0x7f))).div_ceil(1_000_000_000);
            let (kept, wire) = (data.len() as u32, (data.len() + cut) as u32);
            file.block(6, |block| {
                block.words(&[0, (ticks >> 32) as u32, ticks as u32, kept, wire]);
                block.bytes.extend(data);
            });
        }
        file.bytes
    }
}

struct Out {
    bytes: Vec<u8>,
    big_endian: bool,
}

impl Out {
    fn words(&mut self, words: &[u32]) {
        let order = if self.big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
        self.bytes.extend(words.iter().copied().flat_map(order));
    }

    fn halves(&mut self, halves: &[u16]) {
        let order = if self.big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
        self.bytes.extend(halves.iter().copied().flat_map(order));
    }

    fn block(&mut self, kind: u32, fill: impl FnOnce(&mut Self)) {
        let mut body = Self { bytes: Vec::new(), big_endian: self.big_endian };
        fill(&mut body);
        body.bytes.resize(body.bytes.len().next_multiple_of(4), 0);
        let length = body.bytes.len() as u32 + 12;
        self.words(&[kind, length]);
        self.bytes.extend(body.bytes);
        self.words(&[length]);
    }
}
