//! Settings that are chosen by name.

/// Declares a public enum whose variants have one spelling in flags, JSON and Python.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident as $setting:literal { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            /// Every choice. Later releases may add more.
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.pad(match self { $(Self::$variant => $text,)+ })
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text.trim().to_lowercase().as_str() {
                    $($text => Ok(Self::$variant),)+
                    _ => Err($crate::Error::argument($setting, format!("{text:?}"), format!("one of {}", [$($text),+].join(", ")))),
                }
            }
        }
    };
}
pub(crate) use choice;
