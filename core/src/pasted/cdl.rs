//! CDL, the text form of NetCDF: <https://docs.unidata.ucar.edu/nug/current/_c_d_l.html>.
//!
//! The text is cut into statements, and those that say nothing of shapes, types or attributes are passed over. So a
//! shell prompt above the header does no harm, and neither does a header that is cut short.

use std::collections::HashMap;
use std::iter::Peekable;
use std::str::Chars;

use super::{Outline, PastedError, numpy_type, path};
use crate::dataset::{Attribute, DataType, Number, join_path};

#[derive(Debug, PartialEq)]
enum Token {
    Word(String),
    Text(String),
    Mark(char),
    Comment(String),
    LineEnd,
}
use Token::{Comment, LineEnd, Mark, Text, Word};

const MARKS: &str = ";:=,(){}";

fn next_token(rest: &mut Peekable<Chars>) -> Option<Token> {
    while rest.next_if(|&it| it.is_whitespace() && it != '\n').is_some() {}
    let first = rest.next()?;
    let mut text = String::new();
    Some(match first {
        '\n' => LineEnd,
        '/' if rest.peek() == Some(&'/') => Comment(std::iter::from_fn(|| rest.next_if(|&it| it != '\n')).collect()),
        '"' => {
            // ncdump never breaks a line inside quotes, so a stray quote costs one line at most.
            while let Some(letter) = rest.next_if(|&it| it != '\n').filter(|&it| it != '"') {
                let escaped = if letter == '\\' { rest.next() } else { None };
                text.push(escaped.map_or(letter, |it| if it == 'n' { '\n' } else { it }));
            }
            Text(text)
        }
        _ if MARKS.contains(first) => Mark(first),
        _ => {
            let mut letter = Some(first);
            while let Some(it) = letter {
                text.extend(if it == '\\' { rest.next() } else { Some(it) });
                letter = rest.next_if(|&it| !it.is_whitespace() && !MARKS.contains(it) && it != '"');
            }
            Word(text)
        }
    })
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Other,
    Types,
    Dimensions,
    Variables,
}

#[derive(Default)]
struct Parser {
    outline: Outline,
    groups: Vec<String>,
    section: Section,
    /// Positions in the outline's variables, by path.
    declared: HashMap<String, usize>,
    enums: HashMap<String, DataType>,
    /// An unlimited dimension, whose length follows in a comment.
    unlimited: Option<String>,
}

pub(super) fn parse(text: &str) -> Result<Outline, PastedError> {
    let mut rest = text.chars().peekable();
    let mut parser = Parser::default();
    let mut statement = Vec::new();
    while let Some(token) = next_token(&mut rest) {
        match (&statement[..], token) {
            (_, Comment(comment)) => parser.comment(&comment)?,
            ([.., Mark(',' | '(' | '=')], LineEnd) => {}
            // xarray's `info()` leaves strings unquoted, so a line that is not continued ends a statement too.
            (_, Mark(';') | LineEnd) => parser.statement(&std::mem::take(&mut statement))?,
            ([Word(word)], Mark(':')) if rest.peek().is_none_or(|it| it.is_whitespace()) && parser.enter(word) => {
                statement.clear();
            }
            ([Word(word), Mark(':'), Word(name)], Mark('{')) if word == "group" => {
                parser.groups.push(path(parser.group(), name)?);
                parser.section = Section::Other;
                statement.clear();
            }
            (_, Mark('{')) if parser.section == Section::Types => {
                parser.statement(&std::mem::take(&mut statement))?;
                while next_token(&mut rest).is_some_and(|token| token != Mark('}')) {}
            }
            ([Word(word), ..], Mark('{')) if word == "netcdf" => statement.clear(),
            ([], Mark('}')) => drop(parser.groups.pop()),
            (_, token) => statement.push(token),
        }
    }
    parser.statement(&statement)?;
    Ok(parser.outline)
}

impl Parser {
    fn group(&self) -> &str {
        self.groups.last().map_or("", String::as_str)
    }

    /// Starts the section that `word` names, if it names one.
    fn enter(&mut self, word: &str) -> bool {
        self.section = match word {
            "types" => Section::Types,
            "dimensions" => Section::Dimensions,
            "variables" => Section::Variables,
            "data" => Section::Other,
            _ => return false,
        };
        true
    }

    /// Takes the length from `// (12 currently)`.
    fn comment(&mut self, comment: &str) -> Result<(), PastedError> {
        let length = comment.split_once('(').and_then(|(_, rest)| rest.split_once("currently"));
        let group = self.group().to_owned();
        match (self.unlimited.take(), length) {
            (Some(name), Some((length, _))) => self.outline.dimension(&group, &name, length),
            _ => Ok(()),
        }
    }

    fn statement(&mut self, tokens: &[Token]) -> Result<(), PastedError> {
        let group = self.group().to_owned();
        match (self.section, tokens) {
            (Section::Types, [Word(base), Word(kind), Word(name)]) if kind == "enum" => {
                self.enums.extend(cdl_type(base).map(|dtype| (name.clone(), dtype)));
            }
            (Section::Dimensions, _) => {
                for part in tokens.split(|token| *token == Mark(',')) {
                    match part {
                        [Word(name), Mark('='), Word(length)] if length.eq_ignore_ascii_case("unlimited") => {
                            self.unlimited = Some(name.clone());
                        }
                        [Word(name), Mark('='), Word(length)] => self.outline.dimension(&group, name, length)?,
                        [Word(text)] if !self.outline.lengths.is_empty() && text.parse::<u64>().is_ok() => {
                            let before = tokens.iter().find_map(word).unwrap_or_default();
                            return Err(PastedError::BadLength { dim: before.to_owned(), text: format!("…,{text}") });
                        }
                        _ => {}
                    }
                }
            }
            (
                Section::Variables,
                [Word(owner), Mark(':'), Word(name), Mark('='), values @ ..]
                | [Word(_), Word(owner), Mark(':'), Word(name), Mark('='), values @ ..],
            ) => self.attribute(&join_path(&group, owner), name, values),
            (Section::Variables, [Word(type_name), rest @ ..]) if !rest.contains(&Mark('=')) => {
                self.declarations(&group, type_name, rest)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Reads `a(time, x), b, c(x)`.
    fn declarations(&mut self, group: &str, type_name: &str, mut rest: &[Token]) -> Result<(), PastedError> {
        let dtype = cdl_type(type_name).or_else(|| self.enums.get(type_name).copied());
        while let [Word(name), after @ ..] = rest {
            let end = match after {
                [Mark('('), ..] => after.iter().position(|token| *token == Mark(')')).map(|at| at + 1),
                _ => Some(0),
            };
            let Some((dims, after)) = end.map(|end| after.split_at(end)) else { break };
            if let Some(dtype) = dtype {
                self.declared.insert(join_path(group, name), self.outline.variables.len());
                self.outline.variable(group, name, dims.iter().filter_map(word).map(str::to_owned).collect(), dtype)?;
            } else if !dims.is_empty() {
                self.outline
                    .notes
                    .push(format!("`{name}` is left out: the size of its type `{type_name:.99}` is unknown"));
            }
            rest = after.strip_prefix(&[Mark(',')]).unwrap_or(&[]);
        }
        Ok(())
    }

    fn attribute(&mut self, owner: &str, name: &str, values: &[Token]) {
        let Some(&at) = self.declared.get(owner) else { return };
        let variable = &mut self.outline.variables[at];
        let words = || values.iter().filter_map(word);
        if name == "_ChunkSizes" {
            variable.chunks = words().map(|word| word.trim_end_matches('U').parse().ok()).collect();
            return;
        }
        let numbers: Option<Vec<_>> = words().map(number).collect();
        let value = match numbers.filter(|numbers| !numbers.is_empty()) {
            Some(numbers) => Attribute::Numbers(DataType::Float64, numbers),
            None => {
                let texts =
                    values.iter().filter_map(|token| if let Text(text) = token { Some(&**text) } else { word(token) });
                Attribute::Text(texts.collect::<Vec<_>>().join(" "))
            }
        };
        variable.attrs.push((name.to_owned(), value));
    }
}

fn word(token: &Token) -> Option<&str> {
    if let Word(word) = token { Some(word) } else { None }
}

/// A number, with or without CDL's letters for its type.
fn number(word: &str) -> Option<Number> {
    let bare = word.trim_end_matches(|letter: char| "bdflsu".contains(letter.to_ascii_lowercase()));
    bare.parse().ok().map(Number::Float)
}

fn cdl_type(name: &str) -> Option<DataType> {
    Some(match name {
        "byte" => DataType::Int8,
        "ubyte" => DataType::UInt8,
        "short" => DataType::Int16,
        "ushort" => DataType::UInt16,
        "int" | "long" => DataType::Int32,
        "uint" => DataType::UInt32,
        "float" | "real" => DataType::Float32,
        "double" => DataType::Float64,
        _ => return numpy_type(name),
    })
}
