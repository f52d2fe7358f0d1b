use std::io::{self, Write};

use super::{BLOCK_LIST, MAGIC, PLAIN, Region, VERSION, put_number};

/// Each record has a block of its own, and none is compressed.
#[derive(Debug)]
pub(crate) struct Writer<W> {
    output: W,
    position: u64,
    blocks: Vec<(Region, Vec<u8>)>,
}

fn put_size(output: &mut Vec<u8>, size: impl TryInto<i64>) {
    put_number(output, size.try_into().unwrap_or(i64::MAX));
}

fn put_bytes(output: &mut Vec<u8>, bytes: &[u8]) {
    put_size(output, bytes.len());
    output.extend(bytes);
}

fn put_region(output: &mut Vec<u8>, region: Region) {
    for number in [region.offset, region.stored_bytes, region.stored_bytes] {
        put_size(output, number);
    }
}

/// Makes a chunk of each write.
struct Chunks<'a, W>(&'a mut Writer<W>);

impl<W: Write> Write for Chunks<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = u16::try_from(bytes.len()).unwrap_or(u16::MAX);
        if length > 0 {
            let mut header = Vec::new();
            put_number(&mut header, -i64::from(length));
            self.0.put(&header)?;
            self.0.put(&bytes[..length.into()])?;
        }
        Ok(length.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.output.flush()
    }
}

impl<W: Write> Writer<W> {
    pub(crate) fn start(output: W) -> io::Result<Self> {
        let mut writer = Self { output, position: 0, blocks: Vec::new() };
        writer.put(&MAGIC).map(|_| writer)
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<Region> {
        let region = Region { offset: self.position, stored_bytes: bytes.len() as u64 };
        self.position += region.stored_bytes;
        self.output.write_all(bytes).map(|()| region)
    }

    pub(crate) fn append(
        &mut self,
        key: &[u8],
        value: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut sized_key = Vec::new();
        put_bytes(&mut sized_key, key);
        let offset = self.put(&sized_key)?.offset;
        let mut chunks = io::BufWriter::with_capacity(u16::MAX.into(), Chunks(self));
        value(&mut chunks)?;
        chunks.into_inner().map_err(io::IntoInnerError::into_error)?;
        self.put(&[0])?;
        self.blocks.push((Region { offset, stored_bytes: self.position - offset }, sized_key));
        Ok(())
    }

    pub(crate) fn finish(mut self) -> io::Result<W> {
        let (mut summary, mut keys, mut list) = (VERSION.to_vec(), Vec::new(), Vec::new());
        put_size(&mut summary, self.blocks.len());
        // There is no comparator: the keys are not sorted.
        put_bytes(&mut summary, b"");
        put_bytes(&mut keys, self.blocks.first().map_or(&[], |(_, first)| first));
        put_bytes(&mut list, PLAIN.as_bytes());
        put_size(&mut list, self.blocks.len());
        for (region, last_key) in &self.blocks {
            put_bytes(&mut keys, &[last_key, &[1][..]].concat());
            put_region(&mut list, *region);
        }
        let mut index = vec![3];
        for (name, block) in
            [(BLOCK_LIST, list), ("data:TFile.index", keys), ("data:TFile.meta", summary)]
        {
            put_bytes(&mut index, name.as_bytes());
            put_bytes(&mut index, PLAIN.as_bytes());
            put_region(&mut index, self.put(&block)?);
        }
        let index_at = self.put(&index)?.offset;
        self.put(&[&index_at.to_be_bytes()[..], &VERSION, &MAGIC].concat())?;
        Ok(self.output)
    }
}
