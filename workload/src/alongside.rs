//! Two pieces of work at once, of which one cannot leave its thread.

/// As `rayon::join`, but `own` stays on this thread, and so may borrow a [`crate::table::Column`].
pub(crate) fn alongside<A: Send, B>(
    other: impl FnOnce() -> A + Send,
    own: impl FnOnce() -> B,
) -> (A, B) {
    let mut others = None;
    let own = rayon::in_place_scope(|scope| {
        scope.spawn(|_| others = Some(other()));
        own()
    });
    (others.expect("the scope waits for it"), own)
}
