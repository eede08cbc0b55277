//! Reads a pickle as data: nothing that it names is run.
//!
//! Containers are kept side by side and refer to each other by number. So cycles, nesting and shared values cost no more
//! than the bytes that spell them, and nothing here recurses. The libraries for this build a tree, and have no such bound.

use std::collections::HashMap;
use std::io::{self, BufRead, ErrorKind, Read};

#[derive(Debug)]
pub enum Error {
    Io(io::Error),
    EndsEarly,
    Invalid(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if error.kind() == ErrorKind::UnexpectedEof { Error::EndsEarly } else { Error::Io(error) }
    }
}

pub fn invalid(why: impl Into<String>) -> Error {
    Error::Invalid(why.into())
}

/// Two are equal if they are one object, or the same number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Value {
    None,
    Natural(u64),
    Negative(i64),
    Text(usize),
    /// A list or a tuple.
    List(usize),
    /// Its items are keys and values in turn.
    Dict(usize),
    /// Anything that a snapshot has no use for.
    Other,
}

pub struct Pickle {
    pub root: Value,
    /// The bytes that were read.
    pub length: u64,
    pub texts: Vec<Box<str>>,
    pub containers: Vec<Vec<Value>>,
}

pub fn read(input: impl BufRead) -> Result<Pickle, Error> {
    let (stack, marks, memo, sparse_memo, texts, containers) = Default::default();
    let mut machine = Machine { input: input.take(u64::MAX), stack, marks, memo, sparse_memo, texts, containers };
    loop {
        match machine.number::<1>()? as u8 {
            b'.' => break,
            opcode => machine.run(opcode)?,
        }
    }
    let (root, length) = (machine.pop()?, u64::MAX - machine.input.limit());
    Ok(Pickle { root, length, texts: machine.texts, containers: machine.containers })
}

struct Machine<R> {
    input: io::Take<R>,
    stack: Vec<Value>,
    /// The height of the stack at each open mark.
    marks: Vec<usize>,
    memo: Vec<Value>,
    /// For the keys that do not count up from 0.
    sparse_memo: HashMap<u64, Value>,
    texts: Vec<Box<str>>,
    containers: Vec<Vec<Value>>,
}

impl<R: BufRead> Machine<R> {
    /// The comments have the names that Python's `pickletools` uses.
    fn run(&mut self, opcode: u8) -> Result<(), Error> {
        let value = match opcode {
            0x80 => return self.skip(1),                                                // PROTO
            0x95 => return self.skip(8),                                                // FRAME
            b'(' => return self.mark(),                                                 // MARK
            b'0' | b'b' => return self.pop().map(drop),                                 // POP, BUILD
            b'1' | 0x90 => return self.marked().map(drop),                              // POP_MARK, ADDITEMS
            b'a' => return self.last(1).and_then(|it| self.add(it, false)),             // APPEND
            b'e' => return self.marked().and_then(|it| self.add(it, false)),            // APPENDS
            b's' => return self.last(2).and_then(|it| self.add(it, true)),              // SETITEM
            b'u' => return self.marked().and_then(|it| self.add(it, true)),             // SETITEMS
            b'p' => return self.decimal().and_then(|key| self.put(key)),                // PUT
            b'q' => return self.number::<1>().and_then(|key| self.put(key)),            // BINPUT
            b'r' => return self.number::<4>().and_then(|key| self.put(key)),            // LONG_BINPUT
            0x94 => return self.put((self.memo.len() + self.sparse_memo.len()) as u64), // MEMOIZE

            b'g' => self.decimal().and_then(|key| self.get(key))?, // GET
            b'h' => self.number::<1>().and_then(|key| self.get(key))?, // BINGET
            b'j' => self.number::<4>().and_then(|key| self.get(key))?, // LONG_BINGET
            b'2' => self.top()?,                                   // DUP

            b'N' => Value::None,                                        // NONE
            b'K' => Value::Natural(self.number::<1>()?),                // BININT1
            b'M' => Value::Natural(self.number::<2>()?),                // BININT2
            b'J' => self.signed(4)?,                                    // BININT
            0x8a => self.number::<1>().and_then(|it| self.signed(it))?, // LONG1
            0x8b => self.number::<4>().and_then(|it| self.signed(it))?, // LONG4
            b'I' | b'L' => self.line()?.trim_end_matches('L').parse().map_or(Value::Other, integer), // INT, LONG

            0x8c => self.number::<1>().and_then(|it| self.counted_text(it))?, // SHORT_BINUNICODE
            b'X' => self.number::<4>().and_then(|it| self.counted_text(it))?, // BINUNICODE
            0x8d => self.number::<8>().and_then(|it| self.counted_text(it))?, // BINUNICODE8
            b'V' => self.line().map(|it| self.text(it))?,                     // UNICODE

            b']' | b')' => Value::List(self.container(Vec::new())), // EMPTY_LIST, EMPTY_TUPLE
            b'l' | b't' => Value::List(self.marked().map(|it| self.container(it))?), // LIST, TUPLE
            0x85..=0x87 => Value::List(self.last(usize::from(opcode - 0x84)).map(|it| self.container(it))?), // TUPLE1 to 3
            b'}' => Value::Dict(self.container(Vec::new())), // EMPTY_DICT
            b'd' => Value::Dict(self.marked().map(|it| self.container(it))?), // DICT

            _ => self.pass_over(opcode).map(|()| Value::Other)?,
        };
        self.stack.push(value);
        Ok(())
    }

    /// Takes the operands of an opcode that makes a value of no use here.
    fn pass_over(&mut self, opcode: u8) -> Result<(), Error> {
        match opcode {
            0x88 | 0x89 | 0x8f => Ok(()),                            // NEWTRUE, NEWFALSE, EMPTY_SET
            b'G' => self.skip(8),                                    // BINFLOAT
            b'F' | b'S' => self.line().map(drop),                    // FLOAT, STRING
            b'c' => self.line().and_then(|_| self.line()).map(drop), // GLOBAL
            b'C' | b'U' => self.number::<1>().and_then(|it| self.skip(it)), // SHORT_BINBYTES, SHORT_BINSTRING
            b'B' | b'T' => self.number::<4>().and_then(|it| self.skip(it)), // BINBYTES, BINSTRING
            0x8e | 0x96 => self.number::<8>().and_then(|it| self.skip(it)), // BINBYTES8, BYTEARRAY8
            b'R' | 0x81 | 0x93 => self.last(2).map(drop),            // REDUCE, NEWOBJ, STACK_GLOBAL
            0x92 => self.last(3).map(drop),                          // NEWOBJ_EX
            0x91 => self.marked().map(drop),                         // FROZENSET
            _ => Err(invalid(format!("unknown opcode {opcode:#04x}"))),
        }
    }

    fn number<const BYTES: usize>(&mut self) -> Result<u64, Error> {
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[..BYTES])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Room is made as the bytes come, as the length may be false.
    fn bytes(&mut self, length: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let read = self.input.by_ref().take(length).read_to_end(&mut bytes)?;
        if read as u64 == length { Ok(bytes) } else { Err(Error::EndsEarly) }
    }

    fn skip(&mut self, length: u64) -> Result<(), Error> {
        let read = io::copy(&mut self.input.by_ref().take(length), &mut io::sink())?;
        if read == length { Ok(()) } else { Err(Error::EndsEarly) }
    }

    fn line(&mut self) -> Result<String, Error> {
        let mut bytes = Vec::new();
        self.input.read_until(b'\n', &mut bytes)?;
        bytes.pop_if(|last| *last == b'\n').ok_or(Error::EndsEarly)?;
        Ok(bytes.into_iter().map(char::from).collect())
    }

    fn decimal(&mut self) -> Result<u64, Error> {
        self.line()?.parse().map_err(|_| invalid("a reference is no number"))
    }

    fn signed(&mut self, length: u64) -> Result<Value, Error> {
        let bytes = self.bytes(length)?;
        let mut wide = [if bytes.last() >= Some(&0x80) { 0xff } else { 0 }; 16];
        let Some(low) = wide.get_mut(..bytes.len()) else { return Ok(Value::Other) };
        low.copy_from_slice(&bytes);
        Ok(integer(i128::from_le_bytes(wide)))
    }

    fn counted_text(&mut self, length: u64) -> Result<Value, Error> {
        let bytes = self.bytes(length)?;
        Ok(self.text(String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn text(&mut self, text: String) -> Value {
        self.texts.push(text.into());
        Value::Text(self.texts.len() - 1)
    }

    fn container(&mut self, items: Vec<Value>) -> usize {
        self.containers.push(items);
        self.containers.len() - 1
    }

    fn add(&mut self, items: Vec<Value>, are_pairs: bool) -> Result<(), Error> {
        match (self.top()?, are_pairs) {
            (Value::List(index), false) | (Value::Dict(index), true) => self.containers[index].extend(items),
            (Value::Other, _) => {}
            _ => return Err(invalid("items are added to what cannot take them")),
        }
        Ok(())
    }

    fn top(&self) -> Result<Value, Error> {
        self.stack.last().copied().ok_or_else(missing)
    }

    fn pop(&mut self) -> Result<Value, Error> {
        self.stack.pop().ok_or_else(missing)
    }

    fn last(&mut self, count: usize) -> Result<Vec<Value>, Error> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or_else(missing)?))
    }

    fn mark(&mut self) -> Result<(), Error> {
        self.marks.push(self.stack.len());
        Ok(())
    }

    fn marked(&mut self) -> Result<Vec<Value>, Error> {
        let count = self.marks.pop().and_then(|height| self.stack.len().checked_sub(height));
        self.last(count.ok_or_else(missing)?)
    }

    fn put(&mut self, key: u64) -> Result<(), Error> {
        let (value, next) = (self.top()?, self.memo.len() as u64);
        match self.memo.get_mut(key as usize) {
            Some(known) => *known = value,
            None if key == next => self.memo.push(value),
            None => _ = self.sparse_memo.insert(key, value),
        }
        Ok(())
    }

    fn get(&self, key: u64) -> Result<Value, Error> {
        self.memo.get(key as usize).or_else(|| self.sparse_memo.get(&key)).copied().ok_or_else(missing)
    }
}

fn integer(number: i128) -> Value {
    let natural = number.try_into().map(Value::Natural);
    natural.or_else(|_| number.try_into().map(Value::Negative)).unwrap_or(Value::Other)
}

fn missing() -> Error {
    invalid("it refers to a value that is not there")
}
