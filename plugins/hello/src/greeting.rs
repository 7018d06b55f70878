//! Greetings in ten languages.

use zmcp_plugin_api::{Completion, resource, tool};

struct Language {
    code: &'static str,
    name: &'static str,
    native_name: &'static str,
    /// The greeting, with `{}` as the placeholder for the name.
    greeting: &'static str,
    world: &'static str,
}

const LANGUAGES: [Language; 10] = [
    language("en", "English", "English", "Hello, {}!", "world"),
    language("es", "Spanish", "Español", "¡Hola, {}!", "mundo"),
    language("fr", "French", "Français", "Bonjour, {} !", "le monde"),
    language("de", "German", "Deutsch", "Hallo, {}!", "Welt"),
    language("it", "Italian", "Italiano", "Ciao, {}!", "mondo"),
    language("pt", "Portuguese", "Português", "Olá, {}!", "mundo"),
    language("ru", "Russian", "Русский", "Привет, {}!", "мир"),
    language("zh", "Chinese", "中文", "你好，{}！", "世界"),
    language("ja", "Japanese", "日本語", "こんにちは、{}さん！", "皆"),
    language("hi", "Hindi", "हिन्दी", "नमस्ते, {}!", "दुनिया"),
];

const fn language(
    code: &'static str,
    name: &'static str,
    native_name: &'static str,
    greeting: &'static str,
    world: &'static str,
) -> Language {
    Language {
        code,
        name,
        native_name,
        greeting,
        world,
    }
}

/// Greets someone by name.
#[tool(read_only, open_world = false)]
pub fn say_hello(
    /// Who to greet.
    name: String,
    /// English, Spanish, French, German, Italian, Portuguese, Russian, Chinese, Japanese or Hindi,
    /// or its two-letter code. English if left out.
    language: Option<String>,
) -> Result<String, String> {
    let language = language.filter(|language| !language.trim().is_empty());
    Ok(find(language.as_deref().unwrap_or("en"))?
        .greeting
        .replace("{}", &name))
}

/// A greeting to the world, in a language given by its name or its two-letter code.
#[resource(uri = "hello://greetings/{language}", mime_type = "text/plain")]
pub fn greeting(#[arg(complete = suggest_languages)] language: String) -> Option<String> {
    find(&language)
        .ok()
        .map(|language| language.greeting.replace("{}", language.world))
}

pub fn codes() -> [&'static str; 10] {
    LANGUAGES.map(|language| language.code)
}

fn suggest_languages(completion: &Completion) -> Vec<String> {
    completion.among(
        codes()
            .into_iter()
            .chain(LANGUAGES.map(|language| language.name)),
    )
}

fn find(wanted: &str) -> Result<&'static Language, String> {
    // A region, as in `pt-BR`, does not change the greeting.
    let key = wanted
        .trim()
        .split(['-', '_'])
        .next()
        .unwrap_or_default()
        .to_lowercase();
    let is_wanted = |language: &&Language| {
        [language.code, language.name, language.native_name]
            .iter()
            .any(|name| name.to_lowercase() == key)
    };
    LANGUAGES.iter().find(is_wanted).ok_or_else(|| {
        let known = LANGUAGES.map(|language| format!("{} ({})", language.name, language.code));
        format!(
            "Unknown language `{wanted}`. Choose one of: {}.",
            known.join(", ")
        )
    })
}
