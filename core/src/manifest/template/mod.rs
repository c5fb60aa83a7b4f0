//! The part of Jinja that manifests use: `{{ ... }}` around arithmetic on whole numbers and the formatting of them.
//!
//! A template sees only the names that it is given. It has no loops, and no way to reach a file or the environment.
//! With `i = 7`, `{{u}}/{{ '%03d' % (i + 1) }}.nc` ends in `/008.nc`.

mod parse;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::{self, Write};

use super::limits;

/// Named templates, as in a manifest's `templates`.
pub(super) type Named = HashMap<String, String>;

/// Text with expressions in it.
#[derive(Debug)]
pub(super) struct Template(Vec<Expression>);

#[derive(Debug)]
enum Expression {
    Int(i64),
    Text(String),
    Name(String),
    Operation(&'static str, Box<[Expression; 2]>),
    /// A filter or a method, with what it applies to as its first argument.
    Function(&'static str, Vec<Expression>),
    /// Another template, with its variables.
    Call(Template, Vec<(String, Expression)>),
}

#[derive(Clone, Debug)]
pub(super) enum Value<'a> {
    Int(i64),
    Text(Cow<'a, str>),
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(int) => int.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Value<'_> {
    fn int(&self) -> Result<i64, String> {
        match self {
            Self::Int(int) => Ok(*int),
            Self::Text(text) => Err(format!("`{text}` is not a number")),
        }
    }

    fn text(text: String) -> Result<Self, String> {
        check_length(text.len()).map(|()| Self::Text(text.into()))
    }
}

fn check_length(len: usize) -> Result<(), String> {
    if len > limits::NAME_BYTES { Err(format!("it gives more than {} bytes", limits::NAME_BYTES)) } else { Ok(()) }
}

/// The variables that a template may name.
pub(super) type Scope<'a> = [(&'a str, Value<'a>)];

impl Template {
    /// Replaces `out` with the text for these variables.
    pub fn render<'a>(&'a self, scope: &Scope<'a>, out: &mut String) -> Result<(), String> {
        out.clear();
        self.0.iter().try_for_each(|part| {
            _ = write!(out, "{}", part.evaluate(scope)?);
            check_length(out.len())
        })
    }
}

impl Expression {
    fn evaluate<'a>(&'a self, scope: &Scope<'a>) -> Result<Value<'a>, String> {
        match self {
            Self::Int(int) => Ok(Value::Int(*int)),
            Self::Text(text) => Ok(Value::Text(text.into())),
            Self::Name(name) => {
                let found = scope.iter().find(|(key, _)| key == name);
                found.map(|(_, value)| value.clone()).ok_or_else(|| format!("`{name}` is not defined"))
            }
            Self::Operation(sign, sides) => operate(sign, sides[0].evaluate(scope)?, sides[1].evaluate(scope)?),
            Self::Function(name, arguments) => {
                apply(name, &arguments.iter().map(|it| it.evaluate(scope)).collect::<Result<Vec<_>, _>>()?)
            }
            Self::Call(template, arguments) => {
                let inner = arguments.iter().map(|(name, it)| Ok((name.as_str(), it.evaluate(scope)?)));
                let mut text = String::new();
                template.render(&inner.collect::<Result<Vec<_>, String>>()?, &mut text)?;
                Value::text(text)
            }
        }
    }
}

fn operate<'a>(sign: &str, left: Value<'a>, right: Value<'a>) -> Result<Value<'a>, String> {
    match (sign, &left, &right) {
        ("~", ..) | ("+", Value::Text(_), Value::Text(_)) => return Value::text(format!("{left}{right}")),
        ("%", Value::Text(_), _) => return apply("%", &[left, right]),
        _ => {}
    }
    let (a, b) = (left.int()?, right.int()?);
    // Python rounds a quotient down, where Rust rounds it towards zero.
    let quotient = || a.checked_div(b).map(|cut| cut - i64::from(a % b != 0 && (a < 0) != (b < 0)));
    let result = match sign {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "//" => quotient(),
        "%" => quotient().map(|times| a.wrapping_sub(times.wrapping_mul(b))),
        _ => u32::try_from(b).ok().and_then(|power| a.checked_pow(power)),
    };
    result.map(Value::Int).ok_or_else(|| format!("{a} {sign} {b} is not a whole number of 64 bits"))
}

fn apply<'a>(name: &str, arguments: &[Value<'a>]) -> Result<Value<'a>, String> {
    match (name, arguments) {
        ("int", [value]) => value.to_string().parse().map(Value::Int).map_err(|_| format!("`{value}` is not a number")),
        ("string", [value]) => Value::text(value.to_string()),
        ("zfill", [value, width]) => {
            let number = value.to_string().parse().map_or(value.clone(), Value::Int);
            Value::text(pad(&number, &format!("0{}", width.int()?.max(value.to_string().len() as i64)))?)
        }
        ("%", [Value::Text(pattern), values @ ..]) => fill_in(pattern, values, '%', &['d', 'i', 's']),
        ("{}", [Value::Text(pattern), values @ ..]) => fill_in(pattern, values, '{', &['}']),
        _ => Err(format!("`{name}` does not take these arguments")),
    }
}

/// Puts `values` in the places of `pattern` that look like `%03d` or `{:03d}`.
fn fill_in<'a>(mut pattern: &str, values: &[Value], open: char, close: &[char]) -> Result<Value<'a>, String> {
    let mut out = String::new();
    for value in values {
        let place = pattern.split_once(open).and_then(|(before, rest)| Some((before, rest.split_once(close)?)));
        let (before, (width, after)) = place.ok_or("a format has fewer places than values")?;
        if open == '{' && !width.is_empty() && !width.starts_with(":0") {
            return Err(format!("the format `{{{width}}}` is not supported"));
        }
        _ = write!(out, "{before}{}", pad(value, width.trim_start_matches(':').trim_end_matches('d'))?);
        pattern = after;
    }
    if pattern.contains(open) { Err("a format has more places than values".into()) } else { Value::text(out + pattern) }
}

/// `value` at a width such as `3`, or `03` for leading zeros.
fn pad(value: &Value, spec: &str) -> Result<String, String> {
    let width = if spec.is_empty() {
        Some(0)
    } else {
        spec.bytes().all(|it| it.is_ascii_digit()).then(|| spec.parse().ok()).flatten()
    };
    let width: usize = width.ok_or_else(|| format!("the format `{spec}` is not supported"))?;
    check_length(width)?;
    Ok(match value {
        Value::Int(int) if spec.starts_with('0') => format!("{int:0width$}"),
        _ if spec.starts_with('0') => format!("{value:0>width$}"),
        _ => format!("{value:>width$}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(text: &str) -> Result<String, String> {
        let named = [("u", "/data"), ("f", "{{c}}-{{n * 2}}"), ("again", "{{again()}}")];
        let named = named.into_iter().map(|(name, text)| (name.into(), text.into())).collect();
        let mut out = String::new();
        Template::parse(text, &named)?.render(&[("i", Value::Int(7))], &mut out).map(|()| out)
    }

    #[test]
    fn gives_what_jinja_gives() {
        for (text, expected) in [
            ("{{u}}/{{ u }}", "/data//data"),
            ("{{(i + 1) * 1000 - 2 ** 3 }}", "7992"),
            ("{{-i // 2}} {{-i % 3}} {{i % -3}} {{10 - i - 1}}", "-4 2 -2 2"),
            ("{{f(c='x}}', n=i)}}", "x}}-14"),
            ("{{'%03d' % i}} {{'%d_%02d' % (i, 1)}} {{ '%3d'|format(i) }}", "007 7_01   7"),
            ("{{'a{:04d}{}'.format(i, u)}} {{(i|string).zfill(2)}} {{'12'|int + 1}}", "a0007/data 07 13"),
            ("{{u ~ '/' ~ i * 2}}", "/data/14"),
        ] {
            assert_eq!(render(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn refuses_what_it_cannot_do_exactly_or_cheaply() {
        let deep = format!("{{{{{}1{}}}}}", "(".repeat(5000), ")".repeat(5000));
        let long = format!("{{{{1{}}}}}", "+1".repeat(5000));
        let texts = ["{{x}}", "{{i / 2}}", "{{1 // 0}}", "{{9 ** 99}}", "{{'a' * 9}}", "{{'%999999999d' % 1}}", "{{i"];
        let more = ["{{u.__class__}}", "{% include 'a' %}", "{{again()}}", "{{f}}", "{{'%x' % i}}", &deep, &long];
        for text in texts.into_iter().chain(more) {
            assert!(render(text).is_err(), "{text}");
        }
    }
}
