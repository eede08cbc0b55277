//! The parts of a snapshot that are needed.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, anyhow};
use vramlens_ledger::phases::{FrameRole, StackPhase, is_framework};
use vramlens_protocol::peaks::LibraryFrame;

use super::pickle::{self, Error, Pickle, Value, invalid};

/// The first byte of every pickle that Python 3 writes by default.
const PROTOCOL_MARK: u8 = 0x80;
/// How many items may be looked at for each byte of the file. A snapshot needs one or two, but lists that share their
/// parts can stand for any number.
const ITEMS_PER_BYTE: u64 = 8;
/// No path is longer.
const LONGEST_NAME: usize = 4096;

type Result<T> = std::result::Result<T, Error>;

pub struct Snapshot {
    pub segments: Vec<Segment>,
    pub device_traces: Vec<Vec<Event>>,
}

pub struct Segment {
    pub device: u8,
    address: usize,
    pub total_size: u64,
    pub blocks: Vec<Block>,
}

impl Segment {
    /// With their addresses.
    pub fn live_blocks(&self) -> impl Iterator<Item = (usize, &Block)> {
        let placed = self.blocks.iter().scan(self.address, |next, block| {
            Some((std::mem::replace(next, next.wrapping_add(block.size as usize)), block))
        });
        placed.filter(|(_, block)| block.is_live)
    }
}

pub struct Block {
    pub size: u64,
    is_live: bool,
    pub frames: Rc<Stack>,
}

pub struct Event {
    pub action: Action,
    pub addr: usize,
    pub size: u64,
    pub time_us: Option<u64>,
    pub frames: Rc<Stack>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Alloc,
    FreeRequested,
    SegmentAlloc,
    SegmentFree,
    SegmentMap,
    SegmentUnmap,
    Oom,
    Other,
}

/// One of Python's.
struct Frame {
    place: Rc<LibraryFrame>,
    hash: u64,
    role: FrameRole,
    is_framework: bool,
}

/// What a list of frames says.
pub struct Stack {
    pub hash: u64,
    pub phase: StackPhase,
    pub has_python: bool,
    /// Whether it starts as a program or a thread of Python's does, and not as one of autograd's.
    pub has_caller: bool,
    /// The innermost outside PyTorch.
    pub line: Option<Rc<LibraryFrame>>,
}

impl Stack {
    /// From the innermost frame outwards.
    fn of(frames: &[Rc<Frame>]) -> Self {
        let (mut hasher, mut phase) = (DefaultHasher::new(), StackPhase::new(true));
        frames.iter().for_each(|frame| frame.hash.hash(&mut hasher));
        frames.iter().rev().for_each(|frame| phase.enter(frame.role));
        let starts = ["<module>", "_run_module_as_main", "_bootstrap"];
        let has_caller = frames.last().is_some_and(|outermost| starts.contains(&outermost.place.function.as_str()));
        let line = frames.iter().find(|frame| !frame.is_framework).map(|frame| frame.place.clone());
        Stack { hash: hasher.finish(), phase, has_python: !frames.is_empty(), has_caller, line }
    }
}

/// Picks a snapshot out of a pickle. Frames and stacks that the pickle shares are read once.
struct Reader<'p> {
    pickle: &'p Pickle,
    items_left: u64,
    frames: HashMap<Value, Option<Rc<Frame>>>,
    stacks: HashMap<Value, Rc<Stack>>,
}

impl<'p> Reader<'p> {
    fn snapshot(&mut self) -> Result<Snapshot> {
        let [segments, traces] = self.fields(self.pickle.root, ["segments", "device_traces"])?;
        let trace = |reader: &mut Self, events| reader.each(Field { value: events, ..traces }, Self::event);
        Ok(Snapshot { segments: self.each(segments, Self::segment)?, device_traces: self.each(traces, trace)? })
    }

    fn segment(&mut self, value: Value) -> Result<Segment> {
        let [device, address, size, blocks] = self.fields(value, ["device", "address", "total_size", "blocks"])?;
        Ok(Segment {
            device: device.number()?,
            address: address.number()?,
            total_size: size.number()?,
            blocks: self.each(blocks, Self::block)?,
        })
    }

    fn block(&mut self, value: Value) -> Result<Block> {
        let [size, state, frames] = self.fields(value, ["size", "state", "frames"])?;
        Ok(Block {
            size: size.number()?,
            is_live: self.text(state)? == "active_allocated",
            frames: self.stack(frames)?,
        })
    }

    fn event(&mut self, value: Value) -> Result<Event> {
        let [action, addr, size, time, frames] = self.fields(value, ["action", "addr", "size", "time_us", "frames"])?;
        Ok(Event {
            action: match self.text(action)? {
                "alloc" => Action::Alloc,
                "free_requested" => Action::FreeRequested,
                "segment_alloc" => Action::SegmentAlloc,
                "segment_free" => Action::SegmentFree,
                "segment_map" => Action::SegmentMap,
                "segment_unmap" => Action::SegmentUnmap,
                "oom" => Action::Oom,
                _ => Action::Other,
            },
            addr: addr.optional_number()?.unwrap_or(0),
            size: size.optional_number()?.unwrap_or(0),
            time_us: time.optional_number()?,
            frames: self.stack(frames)?,
        })
    }

    fn stack(&mut self, field: Field) -> Result<Rc<Stack>> {
        if let Some(known) = self.stacks.get(&field.value) {
            return Ok(known.clone());
        }
        let frames = if field.value == Value::None { Vec::new() } else { self.each(field, Self::frame)? };
        let stack = Rc::new(Stack::of(&Vec::from_iter(frames.into_iter().flatten())));
        self.stacks.insert(field.value, stack.clone());
        Ok(stack)
    }

    /// `None` for one of C++.
    fn frame(&mut self, value: Value) -> Result<Option<Rc<Frame>>> {
        if let Some(known) = self.frames.get(&value) {
            return Ok(known.clone());
        }
        let [file, line, function] = self.fields(value, ["filename", "line", "name"])?;
        let (file, line, function) = (self.text(file)?, line.number::<i64>()?, self.text(function)?);
        let mut frame = None;
        if file.ends_with(".py") || file.starts_with('<') && line > 0 {
            if file.len().max(function.len()) > LONGEST_NAME {
                return Err(invalid("a frame's name is too long"));
            }
            // The copies take as much room as this many items.
            self.count((file.len() + function.len()) / size_of::<Value>())?;
            let mut hasher = DefaultHasher::new();
            (file, line, function).hash(&mut hasher);
            let place = Rc::new(LibraryFrame { file: file.into(), line: line as u32, function: function.into() });
            let role = FrameRole::of(file, function);
            frame = Some(Rc::new(Frame { place, hash: hasher.finish(), role, is_framework: is_framework(file) }));
        }
        self.frames.insert(value, frame.clone());
        Ok(frame)
    }

    fn count(&mut self, items: usize) -> Result<()> {
        let left = self.items_left.checked_sub(items as u64);
        self.items_left = left.ok_or_else(|| invalid("it repeats its own parts far more than a snapshot does"))?;
        Ok(())
    }

    fn items(&mut self, container: usize) -> Result<&'p [Value]> {
        let items = &self.pickle.containers[container];
        self.count(items.len()).map(|()| &items[..])
    }

    fn each<T>(&mut self, field: Field, read: impl Fn(&mut Self, Value) -> Result<T>) -> Result<Vec<T>> {
        let Value::List(list) = field.value else { return Err(field.is_not("a list")) };
        self.items(list)?.iter().map(|item| read(self, *item)).collect()
    }

    /// Those that are missing are `None`.
    fn fields<const N: usize>(&mut self, value: Value, names: [&'static str; N]) -> Result<[Field; N]> {
        let Value::Dict(dict) = value else {
            return Err(invalid(format!("a dictionary with `{}` was expected", names[0])));
        };
        let mut fields = names.map(|name| Field { name, value: Value::None });
        for pair in self.items(dict)?.chunks_exact(2) {
            let Value::Text(key) = pair[0] else { continue };
            if let Some(field) = fields.iter_mut().find(|field| field.name == &*self.pickle.texts[key]) {
                field.value = pair[1];
            }
        }
        Ok(fields)
    }

    fn text(&self, field: Field) -> Result<&'p str> {
        let Value::Text(text) = field.value else { return Err(field.is_not("a string")) };
        Ok(&self.pickle.texts[text])
    }
}

#[derive(Clone, Copy)]
struct Field {
    name: &'static str,
    value: Value,
}

impl Field {
    fn number<T: TryFrom<u64> + TryFrom<i64>>(self) -> Result<T> {
        let number = match self.value {
            Value::Natural(number) => number.try_into().ok(),
            Value::Negative(number) => number.try_into().ok(),
            _ => None,
        };
        number.ok_or_else(|| self.is_not("a number in its range"))
    }

    fn optional_number<T: TryFrom<u64> + TryFrom<i64>>(self) -> Result<Option<T>> {
        (self.value != Value::None).then(|| self.number()).transpose()
    }

    fn is_not(self, wanted: &str) -> Error {
        let fault = if self.value == Value::None { "missing".to_owned() } else { format!("not {wanted}") };
        invalid(format!("`{}` is {fault}", self.name))
    }
}

/// By its name or its first byte. A pipe is not looked into, as it could not be read again.
pub fn is_pickle(path: &Path) -> bool {
    let first_byte = || BufReader::new(File::open(path).ok()?).bytes().next()?.ok();
    path.extension().is_some_and(|it| it == "pickle" || it == "pkl")
        || path.is_file() && first_byte() == Some(PROTOCOL_MARK)
}

pub(super) fn parse(input: impl BufRead) -> Result<Snapshot> {
    let pickle = pickle::read(input)?;
    let items_left = pickle.length.saturating_mul(ITEMS_PER_BYTE);
    Reader { pickle: &pickle, items_left, frames: HashMap::new(), stacks: HashMap::new() }.snapshot()
}

pub fn read(path: &Path) -> anyhow::Result<Snapshot> {
    let name = path.display();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    parse(BufReader::new(file)).map_err(|error| match error {
        Error::Io(error) => anyhow!("cannot read {name}: {error}"),
        Error::EndsEarly => anyhow!("{name} ends early: it is not a whole pickle"),
        Error::Invalid(why) => {
            anyhow!("{name} is not a snapshot made by `torch.cuda.memory._dump_snapshot`, or it is damaged ({why})")
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str) -> Vec<u8> {
        [&[0x8c, text.len() as u8], text.as_bytes()].concat()
    }

    fn dict(fields: &[(&str, &[u8])]) -> Vec<u8> {
        let pairs = fields.iter().flat_map(|(name, value)| [&text(name)[..], value].concat());
        [b"}(".to_vec(), pairs.collect(), b"u".to_vec()].concat()
    }

    /// A list that has one object many times.
    fn repeated(item: &[u8], times: usize) -> Vec<u8> {
        [b"](", item, &b"2".repeat(times - 1), b"e"].concat()
    }

    fn snapshot(segments: &[u8], traces: &[u8]) -> Vec<u8> {
        [b"\x80\x04", &dict(&[("segments", segments), ("device_traces", traces)])[..], b"."].concat()
    }

    fn event(frames: usize) -> Vec<u8> {
        let frame = dict(&[("filename", &text("train.py")), ("line", b"K\x07"), ("name", &text("<module>"))]);
        let address = b"\x8a\x06\0\0\0\0\0\x7f";
        dict(&[("action", &text("alloc")), ("addr", address), ("frames", &repeated(&frame, frames))])
    }

    fn refusal(bytes: &[u8]) -> String {
        format!("{:?}", parse(bytes).err().expect("it was read"))
    }

    #[test]
    fn a_stack_that_many_events_share_is_read_once() {
        let read = parse(&snapshot(b"]", &repeated(&repeated(&event(5_000), 5_000), 1))[..]).unwrap();
        let last = read.device_traces[0].last().unwrap();
        assert_eq!((read.device_traces[0].len(), last.addr), (5_000, 0x7f << 40));
        assert_eq!(last.frames.line.as_ref().map(|it| (it.file.as_str(), it.line)), Some(("train.py", 7)));
    }

    #[test]
    fn lists_that_multiply_are_refused() {
        assert!(refusal(&snapshot(b"]", &repeated(&repeated(&event(1), 50_000), 50_000))).contains("repeats"));
        let doubled = [b"]".to_vec(), b"2\x86".repeat(200)].concat();
        assert!(refusal(&snapshot(&doubled, b"]")).contains("was expected"));
    }

    #[test]
    fn cycles_and_deep_nesting_are_refused() {
        assert!(refusal(&snapshot(b"]2a", b"]")).contains("was expected"));
        let deep = [b"]".repeat(200_000), b"a".repeat(199_999)].concat();
        assert!(refusal(&snapshot(b"]", &deep)).contains("was expected"));
    }

    #[test]
    fn declared_lengths_and_keys_reserve_nothing() {
        for opcode in [b'X', b'B', 0x8b, 0x8d, 0x8e, 0x96] {
            assert_eq!(refusal(&[&[opcode][..], &[0xff; 20]].concat()), "EndsEarly");
        }
        assert!(parse(&snapshot(b"]r\xff\xff\xff\xff", b"j\xff\xff\xff\xff")[..]).is_ok());
    }

    #[test]
    fn a_cut_is_noticed_and_no_changed_byte_panics() {
        let whole = snapshot(b"]", &repeated(&repeated(&event(2), 2), 1));
        for at in 0..whole.len() {
            assert_eq!(refusal(&whole[..at]), "EndsEarly");
            (0..=u8::MAX).for_each(|byte| drop(parse(&[&whole[..at], &[byte], &whole[at + 1..]].concat()[..])));
        }
    }
}
