//! Checks the derivatives for every loss, link, transform and penalty.

use oneuron_kernels::{Criterion, Knots};
use proptest::prelude::*;
use proptest::sample::select;

use super::{ElasticNet, IndexEvaluator, ParameterTransform, Parameters, Roughness, SplineBasis, Weights};
use crate::evaluator::Difference;
use crate::math::vector::{add_scaled, dot, normalize_vector};
use crate::model::{Free, Guard};
use crate::optimize::Objective as _;
use crate::testing::{Table, TestRng, build_proptest_config};
use crate::{Activation, Runner};

const STEP: f64 = 1e-5;
const COLUMNS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Coordinates {
    Standard,
    Whitened,
    Principal,
}

#[derive(Clone, Debug)]
struct Case {
    seed: u64,
    criterion: Criterion,
    link: &'static str,
    coordinates: Coordinates,
    has_ridge: bool,
    free: Free,
}

prop_compose! {
    fn generate_cases()(
        seed: u64,
        criterion in select(vec![
            Criterion::Squared,
            Criterion::Huber(0.2),
            Guard { floor: 1e-4, below_one: false }.criterion(),
            Guard { floor: 1e-4, below_one: true }.criterion(),
        ]),
        link in select(vec!["sigmoid", "exp(-z^2)", "0.5+0.4*sin(z)", "spline"]),
        coordinates in select(vec![Coordinates::Standard, Coordinates::Whitened, Coordinates::Principal]),
        has_ridge: bool,
        [intercept, scale, offset]: [bool; 3],
    ) -> Case {
        Case { seed, criterion, link, coordinates, has_ridge, free: Free { intercept, scale, offset } }
    }
}

impl Case {
    /// Skewed, correlated columns in different units, and targets that every loss accepts.
    fn build_table(&self) -> Table {
        let mut table =
            TestRng::new(self.seed).generate_table([70, COLUMNS], TestRng::lognormal, |rng, _| rng.uniform());
        for row in table.x.chunks_mut(COLUMNS) {
            row[1] = 1e3 * (row[0] + row[1]);
        }
        table
    }

    /// Calls `check` with the evaluator on `table`, a point, and a feasible direction.
    fn run_check(&self, table: &Table, check: impl FnOnce(&IndexEvaluator, Vec<f64>, Vec<f64>)) {
        let runner = &Runner::default();
        let mut rng = TestRng::new(!self.seed);
        let precisions: Vec<f64> = table.y.iter().map(|_| rng.lognormal()).collect();
        let data = table.data().with_weights(&precisions).unwrap();
        let source = data.source();
        let is_learned = self.link == "spline";
        let free = if is_learned { Free::NONE } else { self.free };

        let standard =
            ParameterTransform::standard(&source, Free { offset: false, ..Free::ALL }, false, runner).unwrap();
        let transform = match self.coordinates {
            Coordinates::Standard => standard,
            Coordinates::Whitened => standard.whiten_if_beneficial(&source, runner).unwrap(),
            Coordinates::Principal => standard.to_principal_components(&source, runner).unwrap(),
        };
        let activation: Activation = self.link.parse().unwrap();
        let knots = Knots::new(vec![-2.0, -0.5, 0.0, 1.0, 4.0]).unwrap();
        let differences = (0..knots.dimension() - 2).map(|first| Difference { first, factors: [0.1, -0.3, 0.2] });
        let basis = SplineBasis { roughness: Roughness(differences.collect()), knots };
        let ridge = ElasticNet { lasso: Vec::new(), ridge: vec![0.3, 0.0, 2.0] };
        let evaluator = IndexEvaluator {
            basis: is_learned.then_some(&basis),
            weights: if is_learned { Weights::OnSphere(1.0) } else { Weights::Free },
            free,
            criterion: self.criterion,
            penalty: (self.has_ridge && !is_learned).then_some(&ridge),
            ..IndexEvaluator::plain(source, &transform, &activation, runner)
        };

        let mut sample_vector = |count| -> Vec<f64> { (0..count).map(|_| 0.4 * rng.normal()).collect() };
        let weights =
            if is_learned { normalize_vector(&sample_vector(COLUMNS)).unwrap() } else { sample_vector(COLUMNS) };
        let coefficients = &sample_vector(evaluator.layout().coefficients);
        let [scale, offset] =
            if is_learned { [1.0, 0.0] } else { [0.8, 0.1] }.map(|value| value * transform.target_unit);
        let point = Parameters { weights: &weights, intercept: 0.2, scale, offset, coefficients }.pack();

        let layout = evaluator.layout();
        let mut direction = sample_vector(layout.size());
        direction[layout.intercept()] *= f64::from(free.intercept);
        direction[layout.scale()] *= f64::from(free.scale);
        direction[layout.offset()] *= f64::from(free.offset);
        evaluator.constrain(&weights, &mut direction);
        check(&evaluator, point, direction);
    }
}

proptest! {
    #![proptest_config(build_proptest_config(400))]

    #[test]
    fn gradient_matches_finite_differences(case in generate_cases()) {
        case.run_check(&case.build_table(), |evaluator, point, direction| {
            let [below, above] = [-STEP, STEP].map(|step| evaluator.evaluate(add_scaled(&point, step, &direction)).unwrap());
            let slope = dot(&evaluator.evaluate(point).unwrap().gradient, &direction);
            let difference = (above.value - below.value) / (2.0 * STEP);
            assert!((slope - difference).abs() < 1e-6 * (1.0 + slope.abs()), "got {slope}, expected {difference}");
        });
    }

    /// Under the squared loss it is the mean square change of the outputs, and the curvature of the penalties.
    #[test]
    fn gauss_newton_matrix_matches_linearised_model(mut case in generate_cases()) {
        case.criterion = Criterion::Squared;
        case.run_check(&case.build_table(), |evaluator, point, direction| {
            let [below, above] = [-STEP, STEP].map(|step| {
                evaluator.compute_fitted_rows(&evaluator.retract(add_scaled(&point, step, &direction)), usize::MAX).unwrap()
            });
            let changes = add_scaled(&above.means, -1.0, &below.means);
            let squares: Vec<f64> = changes.iter().map(|change| (change / (2.0 * STEP)).powi(2)).collect();
            let mut expected = crate::math::vector::weighted_mean(&squares, &above.rows.weights);
            let parts = evaluator.unpack(&direction);
            expected += evaluator.penalty.map_or(0.0, |elastic_net| 2.0 * elastic_net.value(parts.weights));
            expected += evaluator.basis.map_or(0.0, |basis| 2.0 * basis.roughness.value(parts.coefficients));

            let (_, matrix) = evaluator.evaluate_with_curvature(point).unwrap();
            let pairs = (0..direction.len()).flat_map(|i| (0..direction.len()).map(move |j| (i, j)));
            let actual: f64 = pairs.map(|(i, j)| direction[i] * matrix[(i, j)] * direction[j]).sum();
            assert!((actual - expected).abs() < 1e-6 * expected, "got {actual}, expected {expected}");
        });
    }

    #[test]
    fn preconditioner_gives_descent_direction(case in generate_cases()) {
        case.run_check(&case.build_table(), |evaluator, point, _| {
            let at = evaluator.evaluate(point).unwrap();
            assert!(dot(&evaluator.precondition(&at, at.gradient.clone()), &at.gradient) > 0.0);
        });
    }

    #[test]
    fn point_round_trips_through_model(case in generate_cases()) {
        prop_assume!(case.link != "spline");
        case.run_check(&case.build_table(), |evaluator, point, _| {
            crate::testing::assert_close(&evaluator.transform.model_to_point(&evaluator.build_model(&point)), &point, 1e-10);
        });
    }
}
