//! Reads a template's text into expressions, with the named templates that it uses put in place.

use super::{Expression, Named, Template};
use crate::manifest::limits::NAME_BYTES;

/// The most terms in a template, counting those of the templates that it calls. It bounds time and stack.
const TERMS: usize = 200;
/// Operators by Jinja's precedence, loosest first.
const OPERATORS: [&[&str]; 4] = [&["+", "-"], &["~"], &["*", "//", "%"], &["**"]];

impl Template {
    /// Reads `text`, which may use the templates in `named`.
    pub fn parse(text: &str, named: &Named) -> Result<Self, String> {
        Parser { rest: text, named, terms: 0 }.template()
    }
}

struct Parser<'a> {
    rest: &'a str,
    named: &'a Named,
    terms: usize,
}

impl<'a> Parser<'a> {
    fn template(&mut self) -> Result<Template, String> {
        let mut parts = Vec::new();
        while !self.rest.is_empty() {
            let (text, rest) = self.rest.split_at(self.rest.find("{{").unwrap_or(self.rest.len()));
            if text.contains("{%") || text.contains("{#") {
                return Err("only `{{ ... }}` is supported, not statements or comments".into());
            }
            parts.extend((!text.is_empty()).then(|| Expression::Text(text.to_owned())));
            self.rest = rest;
            if self.eat("{{") {
                parts.push(self.expression(0)?);
                self.expect("}}")?;
            }
        }
        Ok(Template(parts))
    }

    fn eat(&mut self, sign: &str) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, sign: &str) -> Result<(), String> {
        if self.eat(sign) { Ok(()) } else { Err(self.unsupported()) }
    }

    fn unsupported(&self) -> String {
        match self.rest.trim_start() {
            "" => "it lacks its closing `}}`".into(),
            rest => format!("`{}` is not supported", rest.chars().take(20).collect::<String>()),
        }
    }

    fn count_term(&mut self) -> Result<(), String> {
        self.terms += 1;
        if self.terms > TERMS { Err(format!("it has more than {TERMS} terms")) } else { Ok(()) }
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let word;
        (word, self.rest) =
            rest.split_at(rest.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(rest.len()));
        word
    }

    fn expression(&mut self, level: usize) -> Result<Expression, String> {
        let Some(signs) = OPERATORS.get(level) else { return self.filtered() };
        let mut left = self.expression(level + 1)?;
        while let Some(&sign) = signs.iter().find(|sign| self.eat(sign)) {
            left = match (sign, self.expression(level + 1)?) {
                ("%", Expression::Function("tuple", mut values)) => {
                    values.insert(0, left);
                    Expression::Function("%", values)
                }
                (_, right) => Expression::Operation(sign, Box::new([left, right])),
            };
        }
        Ok(left)
    }

    /// A term and the filters and methods after it.
    fn filtered(&mut self) -> Result<Expression, String> {
        let mut value = self.term()?;
        while let Some(sign) = ["|", "."].into_iter().find(|sign| self.eat(sign)) {
            self.count_term()?;
            let name = match (sign, self.word()) {
                ("|", "int") => "int",
                ("|", "string") => "string",
                ("|", "format") => "%",
                (".", "format") => "{}",
                (".", "zfill") => "zfill",
                (_, other) => return Err(format!("`{sign}{other}` is not supported")),
            };
            let mut arguments = if self.eat("(") { self.list(|parser| parser.expression(0))? } else { Vec::new() };
            arguments.insert(0, value);
            value = Expression::Function(name, arguments);
        }
        Ok(value)
    }

    /// What stands between commas, up to and with the closing bracket.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while !self.eat(")") {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn term(&mut self) -> Result<Expression, String> {
        self.count_term()?;
        if self.eat("-") {
            return Ok(Expression::Operation("-", Box::new([Expression::Int(0), self.term()?])));
        }
        if self.eat("(") {
            let mut items = self.list(|parser| parser.expression(0))?;
            return Ok(if items.len() == 1 { items.remove(0) } else { Expression::Function("tuple", items) });
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) {
            let quoted = self.rest.split_once(quote).filter(|(text, _)| !text.contains('\\'));
            let text;
            (text, self.rest) = quoted.ok_or_else(|| self.unsupported())?;
            return Ok(Expression::Text(text.to_owned()));
        }
        let word = self.word();
        match self.named.get(word) {
            _ if word.is_empty() => Err(self.unsupported()),
            Some(text) if text.len() > NAME_BYTES => Err(format!("`{word}` has more than {NAME_BYTES} bytes")),
            Some(text) if text.contains("{{") => self.call(word, text),
            Some(text) => Ok(Expression::Text(text.clone())),
            None => Ok(word.parse().map_or_else(|_| Expression::Name(word.to_owned()), Expression::Int)),
        }
    }

    fn call(&mut self, name: &str, text: &str) -> Result<Expression, String> {
        self.expect("(").map_err(|_| format!("`{name}` has variables, so it must be called as `{name}(x=1)`"))?;
        let arguments = self.list(|parser| {
            let name = parser.word().to_owned();
            parser.expect("=")?;
            Ok((name, parser.expression(0)?))
        })?;
        // As in fsspec, a called template sees its arguments and no other template.
        let mut inner = Parser { rest: text, named: &Named::new(), terms: self.terms };
        let template = inner.template()?;
        self.terms = inner.terms;
        Ok(Expression::Call(template, arguments))
    }
}
