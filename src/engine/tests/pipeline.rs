//! Random pipelines over int64 scalars, and how the engine runs them.

use std::sync::Arc;

use proptest::prelude::*;

use crate::engine::{Checkpoint, Context, UNBOUNDED, source, stages};
use crate::error::{Result, Site, ensure};
use crate::plan::graph::{Action, Graph, Input};
use crate::plan::{
    Callback, Chunk, Dataset, Element, Function, Item, ItemSpec, Node, Padded, Remainder, Scope, Seed, Shuffling,
    Stacking, Stage,
};
use crate::tensor::{
    DType, Dense, Job, Kind, MultiOp, Op, Operand, Padding, Ragged, Shape, Sparse, StringsBuilder, Tensor, TensorSpec,
    Tree,
};

#[derive(Clone, Debug)]
pub enum Pipeline {
    Range(u64),
    Slices(u64),
    /// Fails on the multiples of the number, unless it is 0. The flag is whether it runs as a graph.
    Map(Box<Pipeline>, i64, bool),
    /// Drops the multiples of the number.
    Filter(Box<Pipeline>, i64),
    Shuffle(Box<Pipeline>, usize, i64),
    /// A shuffle and a batch, with the numbers held in another form meanwhile; then the sum of each batch.
    Batch(Box<Pipeline>, Form, usize, bool),
    /// A batch and an unbatch, with the numbers held in another form meanwhile.
    Rebatch(Box<Pipeline>, Form, usize),
    Repeat(Box<Pipeline>, Option<u64>),
    Take(Box<Pipeline>, u64),
    Skip(Box<Pipeline>, u64),
    Cache(Box<Pipeline>),
    IgnoreErrors(Box<Pipeline>),
    Shard(Box<Pipeline>, u64, u64, Remainder),
    /// Of `0..number % 7`, with this cycle and block length.
    Interleave(Box<Pipeline>, usize, usize),
    /// The sum of each window of this length and step.
    Frame(Box<Pipeline>, usize, usize),
    /// The sum of each padded batch, with the numbers below 50 and the others in buckets of their own.
    Bucket(Box<Pipeline>, Form, usize),
    /// The sums of the pairs.
    Enumerate(Box<Pipeline>),
    Zip(Box<Pipeline>, Box<Pipeline>),
    Concatenate(Box<Pipeline>, Box<Pipeline>),
}

/// A tensor that holds a number as the sum of its values, so that every form of column gets its turn.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    Scalar,
    Text,
    Vector,
    Ragged,
    Sparse,
}

pub fn pipelines() -> impl Strategy<Value = Pipeline> {
    use Pipeline::*;
    let finite =
        prop_oneof![(0..200u64).prop_map(Range), (0..200u64).prop_map(Slices)].prop_recursive(5, 12, 2, |inner| {
            let input = || inner.clone().prop_map(Box::new);
            let form = || prop::sample::select(vec![Form::Scalar, Form::Text, Form::Ragged, Form::Sparse]);
            let failing = prop_oneof![3 => Just(0), 1 => 5..40i64];
            prop_oneof![
                (input(), failing, any::<bool>()).prop_map(|(input, failing, traced)| Map(input, failing, traced)),
                (input(), 1..5i64).prop_map(|(input, dropped)| Filter(input, dropped)),
                (input(), 1..80usize, -2..3i64).prop_map(|(input, size, seed)| Shuffle(input, size, seed)),
                (input(), form(), 1..9usize, any::<bool>())
                    .prop_map(|(input, form, size, drop)| Batch(input, form, size, drop)),
                (input(), form(), 1..9usize).prop_map(|(input, form, size)| Rebatch(input, form, size)),
                (input(), 0..4u64).prop_map(|(input, count)| Repeat(input, Some(count))),
                (input(), 0..150u64).prop_map(|(input, count)| Take(input, count)),
                (input().prop_filter("skipping may pass over errors", |input| !input.can_fail()), 0..50u64)
                    .prop_map(|(input, count)| Skip(input, count)),
                input().prop_map(Cache),
                input().prop_map(|input| IgnoreErrors(Box::new(Concatenate(input, Box::new(Range(1)))))),
                (
                    input(),
                    1..5u64,
                    0..5u64,
                    prop::sample::select(vec![Remainder::Keep, Remainder::Drop, Remainder::Pad])
                )
                    .prop_map(|(input, shards, index, remainder)| Shard(
                        input,
                        shards,
                        index % shards,
                        remainder
                    )),
                (input(), 1..5usize, 1..4usize).prop_map(|(input, cycle, block)| Interleave(input, cycle, block)),
                (input().prop_filter("a gap may pass over errors", |input| !input.can_fail()), 1..6usize, 1..8usize)
                    .prop_map(|(input, length, step)| Frame(input, length, step)),
                (input(), prop::sample::select(vec![Form::Vector, Form::Ragged, Form::Sparse]), 1..9usize)
                    .prop_map(|(input, form, size)| Bucket(input, form, size)),
                input().prop_map(Enumerate),
                (input(), input()).prop_map(|(a, b)| Zip(a, b)),
                (input(), input()).prop_map(|(a, b)| Concatenate(a, b)),
            ]
        });
    (finite, 0..5).prop_map(|(finite, kind)| {
        let never_empty = Concatenate(Box::new(finite.clone()), Box::new(Range(1)));
        if kind == 0 { Repeat(Box::new(never_empty), None) } else { finite }
    })
}

pub fn scramble(number: i64, failing: i64) -> Option<i64> {
    (failing == 0 || number % failing != 0).then_some((number * 7 + 3) % 1000)
}

impl Form {
    fn hold(self, number: i64) -> Tensor {
        let parts = || Dense::vector([number].into_iter().chain((0..number % 3).map(|_| 0)).collect::<Vec<i64>>());
        match self {
            Form::Scalar => Dense::scalar(number).into(),
            Form::Text => [number.to_string()].into_iter().collect::<StringsBuilder>().finish(&[]).into(),
            Form::Vector => parts().into(),
            Form::Ragged => Ragged::from_lengths([0, parts().size()], parts()).into(),
            Form::Sparse => {
                Sparse::new(Dense::new(&[1, 1], vec![number % 5]), Dense::vector(vec![number]), &[5], true).into()
            }
        }
    }

    fn spec(self) -> TensorSpec {
        let (kind, dtype, shape) = match self {
            Form::Scalar => (Kind::Dense, DType::Int64, Shape::scalar()),
            Form::Text => (Kind::Dense, DType::String, Shape::scalar()),
            Form::Vector => (Kind::Dense, DType::Int64, [None].into()),
            Form::Ragged => (Kind::Ragged(1), DType::Int64, [Some(2), None].into()),
            Form::Sparse => (Kind::Sparse, DType::Int64, Shape::of(&[5])),
        };
        TensorSpec::new(kind, dtype, shape)
    }
}

fn sum(tensors: &[Tensor]) -> i64 {
    let one = |values: &Dense| -> i64 {
        match values.dtype() {
            DType::String => {
                values.strings().iter().map(|text| str::from_utf8(text).unwrap().parse::<i64>().unwrap()).sum()
            }
            _ => values.ints().iter().sum(),
        }
    };
    tensors.iter().map(|tensor| one(tensor.flat_values())).sum()
}

fn tensors(element: &Element) -> Vec<Tensor> {
    let tensor =
        |item: &Item| if let Item::Tensor(tensor) = item { tensor.clone() } else { panic!("a nested dataset") };
    element.leaves().into_iter().map(tensor).collect()
}

/// A function of the sum of an element.
#[derive(Clone)]
struct OfSum {
    spec: TensorSpec,
    leaves: usize,
    traced: bool,
    compute: Arc<dyn Fn(i64) -> Option<Tensor> + Send + Sync>,
}

impl Op for OfSum {
    fn spec(&self, _: &[Operand]) -> Result<TensorSpec> {
        Ok(self.spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let result = (self.compute)(sum(job.inputs));
        ensure!(result.is_some(), "as planned");
        Ok(result.unwrap())
    }
}

impl Function for OfSum {
    fn graph(&self, _: &Chunk) -> Option<Arc<Graph>> {
        self.fixed_graph()
    }

    fn fixed_graph(&self) -> Option<Arc<Graph>> {
        let (inputs, outputs) = ((0..self.leaves).map(Input::Slot).collect(), [self.leaves].into());
        let actions = vec![(
            Action::Apply { op: Arc::new(self.clone()), inputs, outputs, is_assertion: false, fusible: None },
            Site::default(),
        )];
        self.traced.then(|| Arc::new(Graph::new(actions, &Tree::Leaf(Input::Slot(self.leaves)), self.leaves + 1)))
    }

    fn call(&self, element: Element, _: Scope) -> Result<Element> {
        Ok(self.apply(&tensors(&element))?.remove(0).into())
    }
}

struct ShortRange;

impl Function for ShortRange {
    fn graph(&self, _: &Chunk) -> Option<Arc<Graph>> {
        None
    }

    fn call(&self, element: Element, _: Scope) -> Result<Element> {
        Ok(Tree::Leaf(Item::Dataset(Pipeline::Range(sum(&tensors(&element)) as u64 % 7).build())))
    }
}

fn callback(
    input: &Dataset,
    spec: TensorSpec,
    traced: bool,
    compute: impl Fn(i64) -> Option<Tensor> + Send + Sync + 'static,
) -> Callback {
    let function = OfSum { spec: spec.clone(), leaves: input.spec.leaves().len(), traced, compute: Arc::new(compute) };
    Callback {
        function: Arc::new(function),
        stage: "map",
        spec: spec.into(),
        has_effects: false,
        reads_files: false,
        obstacle: None,
        is_random: false,
        random_key: None,
        sharded: (0, 0),
    }
}

fn dataset(stage: Stage) -> Dataset {
    Dataset::new(None, stage)
}

fn held_as(input: &Dataset, form: Form) -> Dataset {
    dataset(stages::map(input, callback(input, form.spec(), true, move |number| Some(form.hold(number)))))
}

fn shuffled(input: &Dataset, size: usize, seed: i64) -> Dataset {
    dataset(
        stages::shuffle(input, Shuffling { buffer_size: Some(size), seed: Seed::Given(seed), each_epoch: true })
            .unwrap(),
    )
}

impl Pipeline {
    pub fn can_fail(&self) -> bool {
        use Pipeline::*;
        match self {
            Range(_) | Slices(_) => false,
            Map(input, failing, _) => *failing != 0 || input.can_fail(),
            IgnoreErrors(_) => false,
            Shard(input, ..) | Interleave(input, ..) | Frame(input, ..) | Bucket(input, ..) => input.can_fail(),
            Zip(a, b) | Concatenate(a, b) => a.can_fail() || b.can_fail(),
            Filter(input, _) | Shuffle(input, ..) | Batch(input, ..) | Rebatch(input, ..) | Repeat(input, _) => {
                input.can_fail()
            }
            Take(input, _) | Skip(input, _) | Cache(input) | Enumerate(input) => input.can_fail(),
        }
    }

    pub fn build(&self) -> Dataset {
        let summed = |stage: Stage| held_as(&dataset(stage), Form::Scalar);
        dataset(match self {
            Pipeline::Range(count) => source::range(0, 1, Some(*count), DType::Int64),
            Pipeline::Slices(count) => {
                source::slices(&Tree::Leaf(Dense::sizes(0..*count as usize).into()), *count as usize)
            }
            &Pipeline::Map(ref input, failing, traced) => {
                let (input, compute) =
                    (input.build(), move |number| scramble(number, failing).map(|number| Form::Scalar.hold(number)));
                stages::map(&input, callback(&input, Form::Scalar.spec(), traced, compute))
            }
            &Pipeline::Filter(ref input, dropped) => {
                let (input, keeps) =
                    (input.build(), move |number: i64| Some(Dense::bool(number % dropped != 0).into()));
                stages::filter(&input, callback(&input, TensorSpec::scalar(DType::Bool), true, keeps)).unwrap()
            }
            Pipeline::Shuffle(input, size, seed) => return shuffled(&input.build(), *size, *seed),
            Pipeline::Batch(input, form, size, drop) => {
                let input = shuffled(&held_as(&input.build(), *form), *size, 0);
                return summed(stages::batch(&input, &[*size], *drop, Stacking).unwrap());
            }
            Pipeline::Rebatch(input, form, size) => {
                let batches =
                    dataset(stages::batch(&held_as(&input.build(), *form), &[*size], false, Stacking).unwrap());
                return summed(stages::unbatch(&batches, "unbatch").unwrap());
            }
            Pipeline::Repeat(input, count) => Stage::over(&input.build(), Node::Repeat(*count)),
            Pipeline::Take(input, count) => Stage::over(&input.build(), Node::Take(*count)),
            Pipeline::Skip(input, count) => Stage::over(&input.build(), Node::Skip(*count)),
            Pipeline::IgnoreErrors(input) => Stage::over(
                &input.build(),
                Node::IgnoreErrors { warns_of_each: false, site: Site::default(), warn: Arc::new(drop) },
            ),
            &Pipeline::Shard(ref input, count, index, remainder) => {
                Stage::over(&input.build(), Node::Shard { count, index, remainder })
            }
            Pipeline::Interleave(input, cycle, block) => {
                let spec = Tree::Leaf(ItemSpec::Dataset(Box::new(Form::Scalar.spec().into())));
                let function = Callback {
                    function: Arc::new(ShortRange),
                    stage: "interleave",
                    spec,
                    has_effects: false,
                    reads_files: false,
                    obstacle: None,
                    is_random: true,
                    random_key: None,
                    sharded: (0, 0),
                };
                stages::interleave(&input.build(), function, *cycle, *block).unwrap()
            }
            Pipeline::Frame(input, length, step) => {
                return summed(stages::frame(&input.build(), *length, *step).unwrap());
            }
            Pipeline::Bucket(input, form, size) => {
                let input = held_as(&input.build(), *form);
                let length = callback(&input, Form::Scalar.spec(), true, |number| Some(Form::Scalar.hold(number)));
                let padded = Padded { paddings: Tree::Leaf(Padding::default()), lengths: None };
                let bucket = |boundary: Option<i64>| crate::plan::Bucket {
                    boundary: boundary.map(|own| own as f64),
                    batch_size: *size,
                    collate: Some(Arc::new(padded.clone())),
                };
                return summed(stages::bucket(&input, &length, vec![bucket(Some(50)), bucket(None)], false).unwrap());
            }
            Pipeline::Cache(input) => Stage::over(&input.build(), Node::Cache(Default::default())),
            Pipeline::Enumerate(input) => return summed(stages::enumerate(&input.build(), 0)),
            Pipeline::Zip(a, b) => {
                return summed(stages::zip(Tree::Tuple(vec![Tree::Leaf(a.build()), Tree::Leaf(b.build())])).unwrap());
            }
            Pipeline::Concatenate(a, b) => stages::concatenate(&a.build(), &b.build()).unwrap(),
        })
    }

    /// The first `most` elements, with none for each error.
    pub fn run(&self, epoch: u64, chunk_rows: usize, threads: usize, most: usize) -> Vec<Option<i64>> {
        let context = Context { chunk_rows, ..Context::new(0, epoch, threads) };
        let elements = self.build().start(&context).unwrap().elements(UNBOUNDED);
        elements.take(most).map(|element| element.ok().map(|element| sum(&tensors(&element)))).collect()
    }

    /// Like [`Self::run`], but after so many elements each time the pass is saved, and resumed in a new pipeline with other settings.
    pub fn run_with_stops(&self, stops: &[usize], most: usize) -> Vec<Option<i64>> {
        let (mut results, mut saved) = (Vec::new(), None);
        for (leg, &length) in stops.iter().chain([&most]).enumerate() {
            let (chunk_rows, threads) = [(7, 2), (4096, 1), (2, 3)][leg % 3];
            let context = Context { chunk_rows, is_resumable: true, ..Context::new(0, 0, threads) };
            let (mut reader, mut undelivered) = (self.build().start(&context).unwrap(), 0);
            saved
                .iter()
                .for_each(|bytes: &Vec<u8>| reader.restore(&Checkpoint::from_bytes(bytes).unwrap().mark).unwrap());
            let end = most.min(results.len() + length);
            while results.len() < end
                && let Some(piece) = reader.next_chunk(UNBOUNDED).transpose()
            {
                match piece {
                    Ok(chunk) => results.extend((0..chunk.len()).map(|row| Some(sum(&tensors(&chunk.element(row)))))),
                    Err(_) => results.push(None),
                }
                undelivered = results.len().saturating_sub(end);
                results.truncate(end);
            }
            saved = Some(
                Checkpoint {
                    version: crate::engine::VERSION,
                    changeable: None,
                    history: Default::default(),
                    seed: 0,
                    epoch: 0,
                    facts: vec![],
                    data: Default::default(),
                    phases: None,
                    last_take: None,
                    parts: None,
                    mark: reader.mark_before(undelivered),
                }
                .to_bytes()
                .unwrap(),
            );
        }
        results
    }
}
