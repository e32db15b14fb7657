//! All of an application's nodes, and the links between them.

use std::num::NonZeroU32;

use super::client::{Client, Line};
use super::node::{Link, Node};
use crate::table::{Cell, Column, Store};

/// A clone can go to another thread.
#[derive(Clone)]
pub(crate) struct Nodes<'a> {
    pub client: &'a Client,
    pub list: Column<Node>,
    /// By node: what it waited for, and the one that is linked to its end.
    pub links: Column<Option<Link>>,
    pub(super) next: Column<Option<NonZeroU32>>,
    /// By node: it waited for a full pool, so when it started tells nothing of a source.
    pub handed_over: Column<bool>,
    /// Some of its statements are sent side by side.
    pub fans_out: bool,
    pub(super) store: &'a Store,
}

impl Nodes<'_> {
    #[inline]
    pub fn get(&self, node: u32) -> Node {
        self.list.get(node)
    }

    #[inline]
    pub fn link(&self, node: u32) -> Option<Link> {
        self.links.get(node)
    }

    /// The node that is linked to the end of this one.
    #[inline]
    pub fn next(&self, node: u32) -> Option<u32> {
        self.next.get(node).map(NonZeroU32::get)
    }

    /// Each with its link.
    pub fn linked(&self) -> impl Iterator<Item = (Node, Option<Link>)> {
        self.list.iter().map(|(at, node)| (node, self.link(at)))
    }

    /// The connection of a node.
    pub fn line(&self, node: u32) -> &Line {
        self.client.line(&self.get(node))
    }

    /// A new column, for something that is worked out of them.
    pub fn column<T: Cell>(&self) -> Column<T> {
        Column::new(self.store)
    }
}
