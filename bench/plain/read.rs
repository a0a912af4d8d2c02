use std::{
    env,
    error::Error,
    fs::File,
    io::{Read, Seek, SeekFrom},
};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().collect();
    let mut file = File::open(&arguments[1])?;
    file.seek(SeekFrom::Start(arguments[2].parse()?))?;
    println!("{} bytes", file.read_to_end(&mut Vec::new())?);
    Ok(())
}
