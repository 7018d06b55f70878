//! The content blocks that make up a result: text, images, audio and resources.

use crate::wire::{Block, Body, ResourceContents, base64};

/// One block of a result. A tool returns one, or a `Vec` of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Content(pub(crate) Block);

impl Content {
    /// Creates a block of text for the model to read.
    pub fn text(text: impl Into<String>) -> Self {
        Self(Block::Text { text: text.into() })
    }

    /// Creates an image block from the bytes of an image file and a MIME type such as `image/png`.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self(Block::Image {
            data: base64(bytes.as_ref()),
            mime_type: mime_type.into(),
        })
    }

    /// Creates an audio block from the bytes of an audio file and a MIME type such as `audio/wav`.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self(Block::Audio {
            data: base64(bytes.as_ref()),
            mime_type: mime_type.into(),
        })
    }

    /// Creates a block that embeds the full contents of a text resource.
    pub fn text_resource(
        uri: impl Into<String>,
        mime_type: impl Into<String>,
        text: impl Into<String>,
    ) -> Self {
        Self::resource(uri.into(), mime_type.into(), Body::Text(text.into()))
    }

    /// Creates a block that embeds the full contents of a binary resource.
    pub fn blob_resource(
        uri: impl Into<String>,
        mime_type: impl Into<String>,
        bytes: impl AsRef<[u8]>,
    ) -> Self {
        Self::resource(
            uri.into(),
            mime_type.into(),
            Body::Blob(base64(bytes.as_ref())),
        )
    }

    /// Creates a link to a resource, which the client may read later.
    pub fn link(uri: impl Into<String>, name: impl Into<String>) -> Self {
        Self(Block::ResourceLink {
            uri: uri.into(),
            name: name.into(),
        })
    }

    fn resource(uri: String, mime_type: String, body: Body) -> Self {
        Self(Block::Resource {
            resource: ResourceContents {
                uri,
                mime_type,
                body,
            },
        })
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}
