//! What the user should know about a join that succeeded.

/// One sentence that stands alone.
pub(crate) struct Note {
    pub text: String,
    /// Set where it tells of something in one variable that an inspection reports at more length.
    pub about: Option<(Topic, String)>,
}

#[derive(Clone, Copy)]
pub(crate) enum Topic {
    /// Steps are missing.
    Gap,
    /// Its type, packing or fill differs between files.
    Form,
    /// Its time units differ between files.
    Epoch,
}

impl Note {
    pub fn on(topic: Topic, path: &str, text: String) -> Self {
        Self { text, about: Some((topic, path.to_owned())) }
    }
}

impl From<String> for Note {
    fn from(text: String) -> Self {
        Self { text, about: None }
    }
}
