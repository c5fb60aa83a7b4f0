//! `#[serde(with = "sharing")]` for fields that hold `Arc`s: what was shared is written once, and is shared again
//! when read. Twenty thousand like files then take as little room in a frozen plan as they do in memory.
//!
//! Each `Arc` is numbered when its value ends, and is later written as that number.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Serde passes no state of ours down to a field, so it is kept here for the length of a [`scope`].
#[derive(Default)]
struct Seen {
    written: HashMap<(*const (), TypeId), usize>,
    read: Vec<Box<dyn Any>>,
}

thread_local!(static SEEN: RefCell<Option<Seen>> = const { RefCell::new(None) });

/// Runs the writing or the reading of one value. Outside it, every `Arc` is written in full.
pub fn scope<T>(work: impl FnOnce() -> T) -> T {
    let outer = SEEN.replace(Some(Seen::default()));
    let result = work();
    SEEN.set(outer);
    result
}

fn seen<T>(look: impl FnOnce(&mut Seen) -> Option<T>) -> Option<T> {
    SEEN.with_borrow_mut(|seen| look(seen.as_mut()?))
}

#[derive(Serialize, Deserialize)]
enum Stored<T> {
    New(T),
    Same(usize),
}

/// An `Arc`, or an `Option` or a `Vec` of them.
pub(crate) trait Shared: Sized {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error>;
    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error>;
}

pub(crate) fn serialize<T: Shared, S: Serializer>(value: &T, to: S) -> Result<S::Ok, S::Error> {
    value.write(to)
}

pub(crate) fn deserialize<'de, T: Shared, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    T::read(from)
}

impl<T: Serialize + ?Sized + 'static> Shared for Arc<T>
where
    Box<T>: DeserializeOwned,
{
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let key = (Arc::as_ptr(self).cast::<()>(), TypeId::of::<T>());
        if let Some(number) = seen(|seen| seen.written.get(&key).copied()) {
            return Stored::<&T>::Same(number).serialize(to);
        }
        let done = Stored::New(&**self).serialize(to)?;
        seen(|seen| seen.written.insert(key, seen.written.len()));
        Ok(done)
    }

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Stored::<Box<T>>::deserialize(from)? {
            Stored::New(value) => {
                let value = Self::from(value);
                seen(|seen| Some(&mut seen.read).map(|read| read.push(Box::new(value.clone()))));
                Ok(value)
            }
            Stored::Same(number) => seen(|seen| seen.read.get(number)?.downcast_ref().cloned())
                .ok_or_else(|| D::Error::custom("a shared value is missing")),
        }
    }
}

struct Borrowed<'a, T>(&'a T);

impl<T: Shared> Serialize for Borrowed<'_, T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.0.write(to)
    }
}

#[derive(Deserialize)]
#[serde(transparent, bound = "")]
struct Owned<T: Shared>(#[serde(deserialize_with = "deserialize")] T);

impl<T: Shared> Shared for Option<T> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.as_ref().map(Borrowed).serialize(to)
    }

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Option::<Owned<T>>::deserialize(from)?.map(|it| it.0))
    }
}

impl<T: Shared> Shared for Vec<T> {
    fn write<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.iter().map(Borrowed))
    }

    fn read<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Vec::<Owned<T>>::deserialize(from)?.into_iter().map(|it| it.0).collect())
    }
}
