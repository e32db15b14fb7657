//! Asks SQL Browser for a named instance's port ([MC-SQLR]).

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;

pub(super) const PORT: u16 = 1434;
const CLNT_UCAST_INST: u8 = 0x04;
const SVR_RESP: u8 = 0x05;
/// [MC-SQLR] 3.2.2.
const WAIT: Duration = Duration::from_secs(1);
const ATTEMPTS: usize = 3;
/// [MC-SQLR] 2.2.5, with the header.
const MAX_REPLY: usize = 3 + 1024;

pub(super) fn port_of(hosts: &[SocketAddr], browser: u16, instance: &str) -> Option<u16> {
    let request = [&[CLNT_UCAST_INST], instance.as_bytes(), &[0]].concat();
    hosts.iter().cycle().take(ATTEMPTS.max(hosts.len())).find_map(|&(mut host)| {
        host.set_port(browser);
        let socket = match host {
            SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)),
            SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)),
        };
        // Not connected: a cluster answers from its node's address, not from the one asked.
        let socket = socket.ok()?;
        socket.set_read_timeout(Some(WAIT)).ok()?;
        socket.send_to(&request, host).ok()?;
        let mut reply = [0; MAX_REPLY];
        let (length, _) = socket.recv_from(&mut reply).ok()?;
        tcp_port(&reply[..length], instance)
    })
}

fn tcp_port(reply: &[u8], instance: &str) -> Option<u16> {
    let [SVR_RESP, _, _, text @ ..] = reply else { return None };
    let text = String::from_utf8_lossy(text);
    let fields: Vec<&str> = text.split(';').collect();
    let value = |key| fields.chunks_exact(2).find(|p| p[0].eq_ignore_ascii_case(key)).map(|p| p[1]);
    value("InstanceName")
        .filter(|name| !instance.is_ascii() || name.eq_ignore_ascii_case(instance))?;
    value("tcp")?.parse().ok().filter(|&port| port > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: &[u8] =
        b"\x05\0\0ServerName;tcp;InstanceName;SALES;IsClustered;No;Version;16.0;np;\\\\p;tcp;50123;;";

    #[test]
    fn an_instance_is_found_though_a_datagram_is_lost() {
        let browser = UdpSocket::bind("127.0.0.1:0").unwrap();
        let address = browser.local_addr().unwrap();
        let answering = std::thread::spawn(move || {
            let mut request = [0; 64];
            browser.recv_from(&mut request).unwrap();
            let (length, from) = browser.recv_from(&mut request).unwrap();
            browser.send_to(REPLY, from).unwrap();
            request[..length].to_vec()
        });
        assert_eq!(port_of(&[address], address.port(), "sales"), Some(50123));
        assert_eq!(answering.join().unwrap(), b"\x04sales\0");
    }

    #[test]
    fn a_reply_about_something_else_is_ignored() {
        assert_eq!(tcp_port(REPLY, "other"), None);
        assert_eq!(tcp_port(&REPLY[..60], "sales"), None);
        assert_eq!(tcp_port(b"\x05", "sales"), None);
    }
}
