//! The grammar of formulas: text in, a tree out.

use std::ops::Range;

use winnow::ascii::multispace0;
use winnow::combinator::{Infix, Prefix, alt, expression, opt, preceded, separated};
use winnow::error::{ErrMode, ParserError};
use winnow::stream::{LocatingSlice, Location, Stream};
use winnow::token::{one_of, take_while};
use winnow::{ModalResult, Parser};

/// The maximum number of non-digit characters in a formula. A learned link has many digits, so `MAX_DIGITS` limits
/// those separately.
const MAX_NON_DIGITS: usize = 4000;
const MAX_DIGITS: usize = 8000;
/// The maximum nesting depth of brackets, and the maximum number of chained signs and powers in a formula.
const MAX_DEPTH: usize = 100;

pub(super) enum Tree<'a> {
    Number(f64),
    /// A name, with the arguments in brackets after it, if any.
    Name(&'a str, Vec<Spanned<'a>>),
    Binary(Operator, Box<[Spanned<'a>; 2]>),
    Negation(Box<Spanned<'a>>),
}

#[derive(Clone, Copy)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
}

pub(super) struct Spanned<'a> {
    pub tree: Tree<'a>,
    pub span: Range<usize>,
}

/// The byte range of a syntax error, and its message.
#[derive(Debug)]
pub(super) struct ParseError(pub Range<usize>, pub String);

type Input<'a> = LocatingSlice<&'a str>;
type Parsed<T> = ModalResult<T, ParseError>;

impl ParseError {
    /// Points at the next character, which is not `expected`.
    fn expected(expected: &str, input: &Input) -> Self {
        let rest = input.trim_start();
        let at = input.current_token_start() + input.len() - rest.len();
        match rest.chars().next() {
            Some(actual) => Self(at..at + actual.len_utf8(), format!("expected {expected}, but found `{actual}`")),
            None => Self(at..at, format!("expected {expected}, but the formula ends")),
        }
    }
}

impl<'a> ParserError<Input<'a>> for ParseError {
    type Inner = Self;

    fn from_input(input: &Input<'a>) -> Self {
        Self::expected("a number, a name or `(`", input)
    }

    fn into_inner(self) -> Result<Self, Self> {
        Ok(self)
    }
}

pub(super) fn parse(formula: &str) -> Result<Spanned<'_>, ParseError> {
    check_limits(formula)?;
    let mut input = LocatingSlice::new(formula);
    let tree = parse_expression(&mut input)
        .map_err(|error| error.into_inner().unwrap_or_else(|_| ParseError::from_input(&input)))?;
    if input.trim().is_empty() { Ok(tree) } else { Err(ParseError::expected("an operator such as `*`", &input)) }
}

/// Bounds the work, and the depth of recursion, before either begins.
fn check_limits(formula: &str) -> Result<(), ParseError> {
    let digits = formula.bytes().filter(u8::is_ascii_digit).count();
    if digits > MAX_DIGITS || formula.len() - digits > MAX_NON_DIGITS {
        let message = format!("a formula may have at most {MAX_DIGITS} digits and {MAX_NON_DIGITS} other characters");
        return Err(ParseError(0..0, message));
    }
    let (mut depth, mut chained, mut previous) = (0_usize, 0, '(');
    for (at, character) in formula.char_indices().filter(|(_, character)| !character.is_whitespace()) {
        match (previous, character) {
            (_, '(') => depth += 1,
            (_, ')') => depth = depth.saturating_sub(1),
            (_, '^') | ('*', '*') | ('+' | '-', '+' | '-') => chained += 1,
            _ => {}
        }
        if depth.max(chained) > MAX_DEPTH {
            return Err(ParseError(
                at..at + 1,
                format!("brackets, signs and powers may nest at most {MAX_DEPTH} deep"),
            ));
        }
        previous = character;
    }
    Ok(())
}

fn token<'a>(text: &'static str) -> impl Parser<Input<'a>, &'a str, ErrMode<ParseError>> {
    preceded(multispace0, text)
}

fn parse_expression<'a>(input: &mut Input<'a>) -> Parsed<Spanned<'a>> {
    macro_rules! infix {
        ($side:ident, $power:expr, $operator:ident) => {
            Infix::$side($power, |_, a: Spanned<'a>, b: Spanned<'a>| {
                Ok(Spanned {
                    span: a.span.start..b.span.end,
                    tree: Tree::Binary(Operator::$operator, Box::new([a, b])),
                })
            })
        };
    }
    let negation = Prefix(5, |_, a: Spanned<'a>| Ok(Spanned { span: a.span.clone(), tree: Tree::Negation(a.into()) }));
    expression(parse_operand)
        .prefix(alt((token("-").value(negation), token("+").value(Prefix(5, |_, a| Ok(a))))))
        .infix(alt((
            alt((token("^"), token("**"))).value(infix!(Right, 7, Power)),
            token("*").value(infix!(Left, 3, Multiply)),
            token("/").value(infix!(Left, 3, Divide)),
            token("+").value(infix!(Left, 1, Add)),
            token("-").value(infix!(Left, 1, Subtract)),
        )))
        .parse_next(input)
}

fn parse_operand<'a>(input: &mut Input<'a>) -> Parsed<Spanned<'a>> {
    multispace0(input)?;
    let start = input.current_token_start();
    let tree = match input.peek_token() {
        Some('(') => {
            let inner = preceded('(', parse_expression).parse_next(input)?;
            parse_closing_bracket(input)?;
            return Ok(inner);
        }
        Some('0'..='9' | '.') => Tree::Number(parse_number(input)?),
        Some(letter) if letter.is_alphabetic() => parse_call(input)?,
        _ => return Err(ErrMode::Backtrack(ParseError::from_input(input))),
    };
    Ok(Spanned { tree, span: start..input.current_token_start() })
}

fn parse_number(input: &mut Input) -> Parsed<f64> {
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), take_while(1.., '0'..='9'));
    let (text, span) = (take_while(1.., ('0'..='9', '.')), opt(exponent)).take().with_span().parse_next(input)?;
    text.parse().map_err(|_| ErrMode::Cut(ParseError(span, format!("`{text}` is not a number"))))
}

fn parse_call<'a>(input: &mut Input<'a>) -> Parsed<Tree<'a>> {
    let name = take_while(1.., |c: char| c.is_alphanumeric() || c == '_').parse_next(input)?;
    let mut arguments = Vec::new();
    if opt(token("(")).parse_next(input)?.is_some() {
        arguments = separated(1.., |input: &mut Input<'a>| parse_expression(input).map_err(ErrMode::cut), token(","))
            .parse_next(input)?;
        parse_closing_bracket(input)?;
    }
    Ok(Tree::Name(name, arguments))
}

fn parse_closing_bracket(input: &mut Input) -> Parsed<&'static str> {
    let closed = opt(token(")")).parse_next(input)?;
    closed.map(|_| ")").ok_or_else(|| ErrMode::Cut(ParseError::expected("an operator or `)`", input)))
}
