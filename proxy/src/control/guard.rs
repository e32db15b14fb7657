//! Who may use the API.

use std::net::IpAddr;

use axum::http::{HeaderMap, StatusCode, header, uri::Authority};

use super::TOKEN_VARIABLE;

pub(super) fn check(headers: &HeaderMap, token: Option<&str>) -> Result<(), (StatusCode, String)> {
    // Browsers set these, and a page cannot remove them. `none` is an address typed by the user.
    let from_page = headers.contains_key(header::ORIGIN)
        || headers.get("sec-fetch-site").is_some_and(|site| site != "none");
    if from_page {
        return Err((
            StatusCode::FORBIDDEN,
            "requests from web pages are refused; use `sqlhop control` or curl".into(),
        ));
    }
    let Some(token) = token else {
        // A page can reach loopback under a name of its own that resolves there.
        return is_loopback_host(headers).then_some(()).ok_or_else(|| {
            (
                StatusCode::FORBIDDEN,
                format!("without {TOKEN_VARIABLE}, address the API as localhost or 127.0.0.1"),
            )
        });
    };
    let given = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()));
    let matches = given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case(b"Bearer ")
            && aws_lc_rs::constant_time::verify_slices_are_equal(given, token.as_bytes()).is_ok()
    });
    matches.then_some(()).ok_or_else(|| {
        (
            StatusCode::UNAUTHORIZED,
            format!("the token is missing or wrong; set {TOKEN_VARIABLE} to the proxy's"),
        )
    })
}

fn is_loopback_host(headers: &HeaderMap) -> bool {
    let authority =
        headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(headers: &[(&'static str, &str)], token: Option<&str>) -> u16 {
        let headers =
            headers.iter().map(|(k, v)| (k.parse().unwrap(), v.parse().unwrap())).collect();
        check(&headers, token).map_or_else(|refusal| refusal.0.as_u16(), |()| 200)
    }

    #[test]
    fn pages_and_strangers_are_refused() {
        let local = ("host", "[::1]:9000");
        assert_eq!(status(&[local], None), 200);
        assert_eq!(status(&[local, ("sec-fetch-site", "none")], None), 200);
        assert_eq!(status(&[local, ("origin", "null")], None), 403);
        assert_eq!(status(&[local, ("sec-fetch-site", "cross-site")], None), 403);
        assert_eq!(status(&[("host", "localhost.example:9000")], None), 403);
        assert_eq!(status(&[local], Some("s3")), 401);
        assert_eq!(status(&[local, ("authorization", "Bearer s")], Some("s3")), 401);
        assert_eq!(
            status(&[("host", "proxy.example"), ("authorization", "bearer s3")], Some("s3")),
            200
        );
    }
}
