//! One MARS session's sequence numbers and windows ([MC-SMP] 3.1). It owns no socket.

use std::collections::VecDeque;

use sqlhop_tds::smp::{HEADER_LEN, Header, INITIAL_WINDOW, flags};

/// Microsoft's implementation acknowledges once it has taken this many packets.
const ACK_AFTER: u32 = 2;

pub struct Flow {
    sid: u16,
    sent: u32,
    received: u32,
    /// The highest number that the peer allows us, and that we have allowed the peer.
    peer_window: u32,
    own_window: u32,
    waiting: VecDeque<Vec<u8>>,
}

/// Whether `a` is after `b`, in numbers that wrap.
fn after(a: u32, b: u32) -> bool {
    (a.wrapping_sub(b) as i32) > 0
}

impl Flow {
    pub fn new(sid: u16) -> Self {
        let (peer_window, own_window) = (INITIAL_WINDOW, INITIAL_WINDOW);
        Self { sid, sent: 0, received: 0, peer_window, own_window, waiting: VecDeque::new() }
    }

    /// An error is one for which the connection must be closed.
    pub fn receive(&mut self, header: &Header) -> Result<(), &'static str> {
        if after(self.peer_window, header.window) {
            return Err("an SMP window went backwards");
        }
        self.peer_window = header.window;
        if header.flags == flags::DATA {
            self.received = self.received.wrapping_add(1);
            if header.seqnum != self.received || after(header.seqnum, self.own_window) {
                return Err("an SMP packet is out of sequence or past the window");
            }
        }
        Ok(())
    }

    pub fn queue(&mut self, packet: Vec<u8>) {
        self.waiting.push_back(packet);
    }

    pub fn backlog(&self) -> usize {
        self.waiting.len()
    }

    /// The next thing to send: data that the window allows, or an acknowledgement that is due.
    pub fn next(&mut self) -> Option<([u8; HEADER_LEN], Vec<u8>)> {
        if after(self.peer_window, self.sent)
            && let Some(packet) = self.waiting.pop_front()
        {
            self.sent = self.sent.wrapping_add(1);
            return Some((self.header(flags::DATA, packet.len()), packet));
        }
        let untold = self.received.wrapping_add(INITIAL_WINDOW).wrapping_sub(self.own_window);
        (untold >= ACK_AFTER).then(|| (self.header(flags::ACK, 0), Vec::new()))
    }

    pub fn header(&mut self, flags: u8, len: usize) -> [u8; HEADER_LEN] {
        self.own_window = self.received.wrapping_add(INITIAL_WINDOW);
        let length = (HEADER_LEN + len) as u32;
        Header { flags, sid: self.sid, length, seqnum: self.sent, window: self.own_window }.encode()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(flow: &mut Flow) -> Vec<(u8, u32, u32)> {
        let headers = std::iter::from_fn(|| Header::parse(&flow.next()?.0).ok());
        headers.map(|h| (h.flags, h.seqnum, h.window)).collect()
    }

    fn from_peer(flags: u8, seqnum: u32, window: u32) -> Header {
        Header { flags, seqnum, window, ..Header::default() }
    }

    #[test]
    fn four_packets_go_out_before_the_peer_makes_room() {
        let mut flow = Flow::new(0);
        (0..9).for_each(|_| flow.queue(vec![0]));
        assert_eq!(sent(&mut flow).len(), 4);
        flow.receive(&from_peer(flags::ACK, 0, 6)).unwrap();
        assert_eq!(sent(&mut flow), [(flags::DATA, 5, 4), (flags::DATA, 6, 4)]);
        assert!(flow.receive(&from_peer(flags::ACK, 0, 5)).is_err());
    }

    #[test]
    fn every_second_packet_is_acknowledged_and_a_gap_is_refused() {
        let mut flow = Flow::new(0);
        flow.receive(&from_peer(flags::DATA, 1, 4)).unwrap();
        assert_eq!(sent(&mut flow), []);
        flow.receive(&from_peer(flags::DATA, 2, 4)).unwrap();
        assert_eq!(sent(&mut flow), [(flags::ACK, 0, 6)]);
        assert!(flow.receive(&from_peer(flags::DATA, 4, 4)).is_err());
    }
}
