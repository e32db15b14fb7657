//! The current user's side of a Windows login: Kerberos, or NTLM where that cannot be had.

use std::{io, mem, ptr};

use windows_sys::Win32::Security::Authentication::Identity::{
    AcquireCredentialsHandleW, DeleteSecurityContext, FreeCredentialsHandle, ISC_REQ_CONNECTION,
    ISC_REQ_MUTUAL_AUTH, InitializeSecurityContextW, SEC_CHANNEL_BINDINGS,
    SECBUFFER_CHANNEL_BINDINGS, SECBUFFER_TOKEN, SECBUFFER_VERSION, SECPKG_CRED_OUTBOUND,
    SECURITY_NATIVE_DREP, SecBuffer, SecBufferDesc,
};
use windows_sys::Win32::Security::Credentials::SecHandle;
use windows_sys::core::{HRESULT, w};

/// Windows allows no larger token.
const MAX_TOKEN: usize = u16::MAX as usize;

/// One login, from its first token to its last.
pub struct CurrentUser {
    credentials: SecHandle,
    context: Option<SecHandle>,
    spn: Vec<u16>,
    /// A `SEC_CHANNEL_BINDINGS` and its data, or nothing.
    bindings: Vec<u8>,
}

fn checked(status: HRESULT) -> io::Result<()> {
    if status < 0 { Err(io::Error::from_raw_os_error(status)) } else { Ok(()) }
}

fn buffer(kind: u32, bytes: &mut [u8]) -> SecBuffer {
    SecBuffer {
        cbBuffer: bytes.len() as u32,
        BufferType: kind,
        pvBuffer: bytes.as_mut_ptr().cast(),
    }
}

fn describe(buffers: &mut [SecBuffer]) -> SecBufferDesc {
    let count = buffers.len() as u32;
    SecBufferDesc { ulVersion: SECBUFFER_VERSION, cBuffers: count, pBuffers: buffers.as_mut_ptr() }
}

impl CurrentUser {
    /// For the service `spn`, over the TLS connection that `channel_binding` stands for.
    pub fn new(spn: &str, channel_binding: Option<Vec<u8>>) -> io::Result<Self> {
        // SAFETY: all zeros is a valid `SecHandle`.
        let (mut credentials, mut expiry): (SecHandle, i64) = (unsafe { mem::zeroed() }, 0);
        // SAFETY: the package's name ends in a zero, the last two point to what the call fills,
        // and the others may be null.
        checked(unsafe {
            AcquireCredentialsHandleW(
                ptr::null(),
                w!("Negotiate"),
                SECPKG_CRED_OUTBOUND,
                ptr::null(),
                ptr::null(),
                None,
                ptr::null(),
                &raw mut credentials,
                &raw mut expiry,
            )
        })?;
        // Of its eight words, only the last two are used: the data's length and offset.
        let with_header = |data: Vec<u8>| {
            let words = [0, 0, 0, 0, 0, 0, data.len(), size_of::<SEC_CHANNEL_BINDINGS>()];
            words.iter().flat_map(|&word| (word as u32).to_le_bytes()).chain(data).collect()
        };
        let bindings = channel_binding.map_or_else(Vec::new, with_header);
        let spn = spn.encode_utf16().chain([0]).collect();
        Ok(Self { credentials, context: None, spn, bindings })
    }

    /// The first token, or the answer to the server's. It may block, to ask a domain controller.
    pub fn step(&mut self, challenge: Option<&[u8]>) -> io::Result<Vec<u8>> {
        let (mut challenge, mut token) =
            (challenge.unwrap_or_default().to_vec(), vec![0; MAX_TOKEN]);
        let mut inputs = vec![
            buffer(SECBUFFER_TOKEN, &mut challenge),
            buffer(SECBUFFER_CHANNEL_BINDINGS, &mut self.bindings),
        ];
        inputs.retain(|input| input.cbBuffer > 0);
        let mut outputs = [buffer(SECBUFFER_TOKEN, &mut token)];
        let (input, mut output) = (describe(&mut inputs), describe(&mut outputs));
        // SAFETY: all zeros is a valid `SecHandle`.
        let mut context = self.context.unwrap_or(unsafe { mem::zeroed() });
        let (mut attributes, mut expiry) = (0, 0);
        // SAFETY: every buffer is described with its true length and outlives the call, the name
        // ends in a zero, and the handles are those that Windows gave.
        checked(unsafe {
            InitializeSecurityContextW(
                &raw const self.credentials,
                self.context.as_ref().map_or(ptr::null(), ptr::from_ref),
                self.spn.as_ptr(),
                ISC_REQ_CONNECTION | ISC_REQ_MUTUAL_AUTH,
                0,
                SECURITY_NATIVE_DREP,
                if input.cBuffers == 0 { ptr::null() } else { &raw const input },
                0,
                &raw mut context,
                &raw mut output,
                &raw mut attributes,
                &raw mut expiry,
            )
        })?;
        self.context = Some(context);
        token.truncate(outputs[0].cbBuffer as usize);
        Ok(token)
    }
}

impl Drop for CurrentUser {
    fn drop(&mut self) {
        // SAFETY: Windows gave both handles, and each is given back once.
        unsafe {
            if let Some(context) = &self.context {
                DeleteSecurityContext(context);
            }
            FreeCredentialsHandle(&raw const self.credentials);
        }
    }
}
