//! Compiles a parsed formula to a tape.

use oneuron_kernels::{Function, Op, Tape};

use super::approximation;
use super::builder::{Builder, Term};
use super::names::{Meaning, look_up_function};
use super::syntax::{Operator, ParseError, Spanned, Tree, parse};

const MAX_HERMITE_DEGREE: u32 = 100;

/// What `z` and the other names stand for. Inside the definition of a family, that is `k`.
#[derive(Clone, Copy)]
struct Scope<'a> {
    z: Term,
    names: &'a [(&'a str, Term)],
}

/// The `declared` names that occur in `formula` without arguments, in the order of their first use.
pub(super) fn find_parameters(formula: &str, declared: &[&str]) -> Vec<String> {
    fn visit(node: &Spanned, declared: &[&str], parameter_names: &mut Vec<String>) {
        match &node.tree {
            Tree::Number(_) => {}
            Tree::Negation(inner) => visit(inner, declared, parameter_names),
            Tree::Binary(_, operands) => operands.iter().for_each(|operand| visit(operand, declared, parameter_names)),
            Tree::Name(name, arguments) => {
                let is_new = declared.iter().any(|it| matches_name(it, name))
                    && !parameter_names.iter().any(|known| known == name);
                if is_new && arguments.is_empty() && !name.eq_ignore_ascii_case("z") {
                    parameter_names.push((*name).into());
                }
                arguments.iter().for_each(|argument| visit(argument, declared, parameter_names));
            }
        }
    }
    let mut parameter_names = Vec::new();
    if let Ok(tree) = parse(formula) {
        visit(&tree, declared, &mut parameter_names);
    }
    parameter_names
}

/// Whether a declared name is this one, perhaps with the number of a term.
fn matches_name(declared: &str, name: &str) -> bool {
    let number = declared.strip_prefix(name).and_then(|rest| rest.strip_prefix('_'));
    declared == name || number.is_some_and(|number| number.parse::<usize>().is_ok())
}

/// The tape of `formula` at `dilation·z + shift`, with these `parameters`.
pub(super) fn compile(formula: &str, parameters: &[String], dilation: f64, shift: f64) -> Result<Tape, ParseError> {
    if let Some(list) = formula.strip_prefix(approximation::PREFIX).and_then(|rest| rest.strip_suffix(')')) {
        let build_error = || ParseError(0..approximation::PREFIX.len() - 1, approximation::SYNTAX_ERROR.into());
        return approximation::parse_piecewise(list, dilation, shift).map(Tape::of_piecewise).ok_or_else(build_error);
    }
    let mut builder = Builder::default();
    let z = builder.add(Term::Z.times(dilation), Term::number(shift));
    let names: Vec<_> = parameters.iter().enumerate().map(|(k, name)| (name.as_str(), builder.parameter(k))).collect();
    let result = compile_text(&mut builder, formula, Scope { z, names: &names })?;
    if !builder.varies(result) {
        return Err(ParseError(0..formula.len(), "the formula does not depend on `z`".into()));
    }
    Ok(builder.finish(result))
}

fn compile_text(builder: &mut Builder, formula: &str, scope: Scope) -> Result<Term, ParseError> {
    compile_node(builder, &parse(formula)?, scope)
}

fn compile_node(builder: &mut Builder, node: &Spanned, scope: Scope) -> Result<Term, ParseError> {
    let term = match &node.tree {
        Tree::Number(number) => Term::number(*number),
        Tree::Negation(inner) => compile_node(builder, inner, scope)?.times(-1.0),
        Tree::Binary(operator, operands) => {
            let (a, b) = (compile_node(builder, &operands[0], scope)?, compile_node(builder, &operands[1], scope)?);
            apply_operator(builder, *operator, a, b)
        }
        Tree::Name(name, arguments) => {
            let arguments = arguments.iter().map(|argument| compile_node(builder, argument, scope));
            let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
            let span = node.span.start..node.span.start + name.len();
            compile_call(builder, name, &arguments, scope).map_err(|problem| ParseError(span, problem))?
        }
    };
    if term.is_finite() { Ok(term) } else { Err(ParseError(node.span.clone(), "this has no finite value".into())) }
}

fn apply_operator(builder: &mut Builder, operator: Operator, a: Term, b: Term) -> Term {
    match operator {
        Operator::Add => builder.add(a, b),
        Operator::Subtract => builder.add(a, b.times(-1.0)),
        Operator::Multiply => builder.multiply(a, b),
        Operator::Divide => {
            let reciprocal = builder.apply(Function::Reciprocal, b);
            builder.multiply(a, reciprocal)
        }
        Operator::Power => builder.power(a, b),
    }
}

fn compile_call(builder: &mut Builder, name: &str, arguments: &[Term], scope: Scope) -> Result<Term, String> {
    let declared = scope.names.iter().find(|(known, _)| *known == name).map(|&(_, term)| term);
    let variable = match name {
        "z" | "Z" => Some(scope.z),
        _ if declared.is_some() && (arguments.is_empty() || look_up_function(name).is_err()) => declared,
        "pi" | "Pi" | "PI" => Some(Term::number(std::f64::consts::PI)),
        _ => None,
    };
    if let Some(term) = variable {
        return if arguments.is_empty() {
            Ok(term)
        } else {
            Err(format!("`{name}` is no function; write `{name}*(…)`"))
        };
    }
    let function = look_up_function(name)?;
    // A function that takes a number has it first. Without an argument, a function applies to `z`.
    let (number, rest) = match (function, arguments) {
        (Meaning::Family(..) | Meaning::Hermite, [k, rest @ ..]) if !builder.varies(*k) => (Some(*k), rest),
        _ => (None, arguments),
    };
    let z = rest.first().copied().unwrap_or(scope.z);
    let mut define =
        |formula, names: &[(&str, Term)]| compile_text(builder, formula, Scope { z, names }).map_err(|error| error.1);
    match (function, rest.len()) {
        (Meaning::Formula(formula), 0 | 1) => define(formula, &[]),
        (Meaning::Family(formula, default), 0 | 1) => {
            define(formula, &[("k", number.unwrap_or(Term::number(*default)))])
        }
        (Meaning::Elementary(function), 0 | 1) => Ok(builder.apply(*function, z)),
        (Meaning::Hermite, 0 | 1) => {
            match (0..=MAX_HERMITE_DEGREE).find(|&k| Some(f64::from(k)) == number.and_then(Term::as_number)) {
                Some(0) => Ok(Term::number(1.0)),
                Some(degree) => Ok(builder.apply(Function::Hermite(degree), z)),
                None => {
                    Err(format!("`hermite` needs a whole degree from 0 to {MAX_HERMITE_DEGREE}, as in `hermite(3)`"))
                }
            }
        }
        (Meaning::Spline(read, problem), _) => {
            let numbers: Option<Vec<f64>> = rest.iter().map(|term| term.as_number()).collect();
            let spline = numbers.and_then(|numbers| read(&numbers));
            Ok(builder.spline(spline.ok_or(*problem)?, scope.z))
        }
        (Meaning::Faddeeva, 2) => Ok(builder.combine(Op::Faddeeva, rest[0], rest[1])),
        (Meaning::Faddeeva, _) => Err(format!("`{name}` needs two arguments, as in `{name}(z, 0.5)`")),
        (Meaning::Extreme(op), 2..) => Ok(rest[1..].iter().fold(z, |a, &b| builder.combine(*op, a, b))),
        (Meaning::Extreme(_), _) => Err(format!("`{name}` needs at least two arguments, as in `{name}(z, 0)`")),
        _ => Err(format!("`{name}` has too many arguments")),
    }
}
